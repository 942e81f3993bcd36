package manager

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/unmoor-dev/unmoor/internal/cluster"
	"github.com/unmoor-dev/unmoor/internal/object"
)

// ErrRemote means that a remote owner's cluster cannot be reached from its kubeConfig, so that nothing is known
// about its release.
var ErrRemote = errors.New("its remote cluster is unknown")

// DialKubeConfig returns a client for the cluster that one of Flux's owners names. It sends no request there.
// The error wraps [ErrRemote] and nothing else: a missing Secret must not pass for a missing release.
func DialKubeConfig(ctx context.Context, c cluster.Reader, o Owner) (*cluster.Client, error) {
	remote, err := connect(ctx, c, o)
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", o.Ref, ErrRemote, err.Error())
	}
	return remote, nil
}

func connect(ctx context.Context, c cluster.Reader, o Owner) (*cluster.Client, error) {
	if o.KubeConfig.Name == "" {
		return nil, errors.New("unmoor follows only spec.kubeConfig.secretRef")
	}
	ref := object.NewRef(object.Secret, o.Namespace, o.KubeConfig.Name)
	secret, err := cluster.Get[corev1.Secret](ctx, c, ref)
	if err != nil {
		return nil, err
	}
	keys := []string{o.KubeConfig.Key}
	if o.KubeConfig.Key == "" {
		keys = []string{"value", "value.yaml"}
	}
	for _, key := range keys {
		if secret.Data[key] == nil {
			continue
		}
		config, err := inlineConfig(secret.Data[key])
		if err != nil {
			return nil, fmt.Errorf("the kubeconfig in %s %w", ref, err)
		}
		return c.Dial(config)
	}
	return nil, fmt.Errorf("%s has no key %q", ref, keys[0])
}

// inlineConfig reads a kubeconfig that a tenant may have written. It copies field by field, since client-go's own
// loader opens the files that a kubeconfig names. Its errors never quote the kubeconfig.
func inlineConfig(text []byte) (*rest.Config, error) {
	file, err := clientcmd.Load(text)
	if err != nil {
		return nil, errors.New("is not valid")
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil {
		return nil, errors.New("has no current context")
	}
	server, user := file.Clusters[current.Cluster], file.AuthInfos[current.AuthInfo]
	switch {
	case server == nil || server.Server == "":
		return nil, errors.New("names no server")
	case user == nil:
		return nil, errors.New("names no user")
	case user.Exec != nil:
		return nil, errors.New("runs a command (exec); only inline credentials are used")
	case user.AuthProvider != nil:
		return nil, errors.New("has an auth-provider; only inline credentials are used")
	case user.TokenFile+user.ClientCertificate+user.ClientKey+server.CertificateAuthority != "":
		return nil, errors.New("names a file; only inline credentials are used")
	case server.ProxyURL != "":
		return nil, errors.New("has a proxy-url; only direct connections are made")
	}
	return &rest.Config{
		Host: server.Server, BearerToken: user.Token, Username: user.Username, Password: user.Password,
		Impersonate: rest.ImpersonationConfig{UserName: user.Impersonate, Groups: user.ImpersonateGroups},
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: server.TLSServerName, Insecure: server.InsecureSkipTLSVerify, CAData: server.CertificateAuthorityData,
			CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
		},
	}, nil
}
