// Package generators pins controller-gen, and the API types that it reads.
package generators

import _ "github.com/fluxcd/helm-controller/api/v2" // The source of the HelmRelease CRD.
