package controlplane

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"time"
)

// egressConfig sends every connection that the API server makes, but etcd's, to one Unix socket.
const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %[1]q}}}
- name: controlplane
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %[1]q}}}
`

// Serve answers the API server's HTTPS requests to any port of host until stop is called.
// The certificate, signed by CABundle, is for whichever name the API server asks for.
func (p *Plane) Serve(host string, handler http.Handler) (stop func(), err error) {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			certPEM, err := p.authority.issue(host, nil, hello.ServerName)
			if err != nil {
				return nil, err
			}
			pair, err := tls.X509KeyPair(certPEM, p.authority.keyPEM)
			return &pair, err
		},
	})
	if err != nil {
		return nil, err
	}
	address := listener.Addr().String()
	p.routes.Store(host, address)
	server := serve(listener, handler)
	return func() {
		p.routes.CompareAndDelete(host, address)
		_ = server.Close()
	}, nil
}

func serve(listener net.Listener, handler http.Handler) *http.Server {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(listener) }()
	return server
}

// route returns the loopback address that stands for target. It never resolves a name.
func (p *Plane) route(target string) (string, error) {
	if address, err := netip.ParseAddrPort(target); err == nil && address.Addr().IsLoopback() {
		return target, nil
	}
	host, _, _ := net.SplitHostPort(target)
	if address, ok := p.routes.Load(host); ok {
		return address.(string), nil
	}
	return "", fmt.Errorf("nothing in the test cluster serves %s", target)
}

// tunnel handles one CONNECT request of the API server.
func (p *Plane) tunnel(w http.ResponseWriter, r *http.Request) {
	address, err := p.route(r.Host)
	var backend net.Conn
	if err == nil {
		backend, err = net.Dial("tcp", address)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer backend.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(backend, client)
		_ = backend.Close()
	}()
	_, _ = io.Copy(client, backend)
}
