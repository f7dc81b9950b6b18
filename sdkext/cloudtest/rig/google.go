package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const computeHost = "compute.googleapis.com"

// throwawayRSAKey is shared because making one is slow.
var throwawayRSAKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

func serviceAccountKey(tokenURL string) (string, error) {
	key, err := throwawayRSAKey()
	if err != nil {
		return "", err
	}
	file, err := json.Marshal(map[string]string{
		"type":         "service_account",
		"client_email": "autoscaler@example.invalid",
		"private_key":  string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
		"token_uri":    tokenURL,
	})
	return string(file), err
}

// proxy lets the stock gce-mig, which has no endpoint setting, reach the fake.
// It never dials. As a handler it accepts tunnels to Compute and refuses all
// else; as a listener it hands those tunnels, decrypted, to a server of ours.
type proxy struct {
	certificatePEM string
	tls            *tls.Config
	tunnels        chan net.Conn
	closed         chan struct{}
	closeOnce      sync.Once
}

func newProxy() (*proxy, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		DNSNames:    []string{computeHost},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(0, 1, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return &proxy{
		certificatePEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		tls:            &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}},
		tunnels:        make(chan net.Conn),
		closed:         make(chan struct{}),
	}, nil
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect || r.Host != computeHost+":443" {
		http.Error(w, "this proxy forwards nothing", http.StatusForbidden)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	// If this fails, so does the handshake, and the server closes the tunnel.
	_, _ = io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n")
	select {
	case p.tunnels <- tls.Server(conn, p.tls):
	case <-p.closed:
		_ = conn.Close()
	}
}

func (p *proxy) Accept() (net.Conn, error) {
	select {
	case conn := <-p.tunnels:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *proxy) Close() error {
	p.closeOnce.Do(func() { close(p.closed) })
	return nil
}

func (p *proxy) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
