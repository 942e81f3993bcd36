package controlplane

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// An authority signs every certificate of one cluster. All of them share its
// key, which lives no longer than the cluster and guards nothing else.
type authority struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
}

func newAuthority() (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	root, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "unmoor-test", NotBefore: time.Now().Add(-time.Hour)}, key)
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return &authority{cert: root, key: key, certPEM: encodeCertificate(root.Raw), keyPEM: keyPEM}, err
}

// issue returns a certificate that is good for a client, and for a server on loopback or under name.
func (a *authority) issue(user string, groups []string, name string) ([]byte, error) {
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		DNSNames:    []string{name},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   a.cert.NotBefore,
		NotAfter:    a.cert.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}, a.cert, a.key.Public(), a.key)
	return encodeCertificate(der), err
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
}

// CABundle is the PEM certificate that signs the API server and whatever Serve serves.
func (p *Plane) CABundle() []byte { return p.authority.certPEM }

// ConfigFor returns credentials for a user, with no client-side rate limit.
func (p *Plane) ConfigFor(user string, groups ...string) (*rest.Config, error) {
	certPEM, err := p.authority.issue(user, groups, "localhost")
	return &rest.Config{
		Host:            "https://" + p.address,
		TLSClientConfig: rest.TLSClientConfig{CAData: p.CABundle(), CertData: certPEM, KeyData: p.authority.keyPEM},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}, err
}

// WriteKubeconfig writes config, with its credentials inline, as the context "test".
func WriteKubeconfig(path string, config *rest.Config, namespace string) error {
	const name = "test"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken,
		}},
	}, path)
}
