package mig

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

func TestARefusedTokenIsAPermissionProblem(t *testing.T) {
	const impersonationURL = "http://127.0.0.1/iamcredentials/v1/projects/-/serviceAccounts/scaler@acme.iam.gserviceaccount.com:generateAccessToken"
	subject := filepath.Join(t.TempDir(), "jwt")
	require.NoError(t, os.WriteFile(subject, []byte("jwt"), 0o600))
	federated := fmt.Sprintf(`{"type":"external_account","audience":"//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/nomad",
		"subject_token_type":"urn:ietf:params:oauth:token-type:jwt","token_url":"http://127.0.0.1/token","credential_source":{"file":%q}}`, subject)
	impersonated := fmt.Sprintf(`{"type":"impersonated_service_account","service_account_impersonation_url":%q,"source_credentials":%s}`, impersonationURL, userKey)

	for name, tc := range map[string]struct{ key, op string }{
		"a user's key": {userKey, "token"}, "federation": {federated, "token"}, "impersonation": {impersonated, "generateAccessToken"},
	} {
		t.Run(name, func(t *testing.T) {
			withGroup(t, fakegce.MIGConfig{}, func(f *fixture) {
				for status, class := range map[int]refusal.Class{
					400: refusal.Permission, 401: refusal.Permission, 403: refusal.Permission, 404: refusal.Permission,
					429: refusal.Throttle, 503: refusal.Transient,
				} {
					f.connect(tc.key)
					lift := f.world.Inject(cloudtest.Fault{Op: tc.op, Status: status})
					cause := f.readError()
					assert.Equal(f, class, cause.Class, "HTTP %d: %s", status, cause)
					assert.False(f, cause.NoSuchPool)
					lift()
					f.observe()
				}
			})
		})
	}
}

// pipes is a listener in memory, whose connections can be made to lose all that is sent.
type pipes struct {
	accepted chan net.Conn
	latest   atomic.Pointer[lossyConn]
}

type lossyConn struct {
	net.Conn
	dead atomic.Bool
}

func (c *lossyConn) Write(data []byte) (int, error) {
	if c.dead.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	p.accepted <- server
	p.latest.Store(&lossyConn{Conn: client})
	return p.latest.Load(), nil
}

func (p *pipes) Accept() (net.Conn, error) {
	if conn, open := <-p.accepted; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p *pipes) Close() error   { close(p.accepted); return nil }
func (p *pipes) Addr() net.Addr { return &net.UnixAddr{} }

func TestADeadConnectionIsGivenUpWithinAMinute(t *testing.T) {
	withGroup(t, fakegce.MIGConfig{}, func(f *fixture) {
		var http2 http.Protocols
		http2.SetUnencryptedHTTP2(true)
		network, server := &pipes{accepted: make(chan net.Conn)}, &http.Server{Handler: f.world, Protocols: &http2}
		go func() { _ = server.Serve(network) }()
		defer server.Close()

		cloud, err := connect(provider.Env{
			Settings: settings.New(map[string]string{
				"gce_endpoint": "http://127.0.0.1/compute/v1/", "credentials": userKey,
			}),
			Wrap: func(base http.RoundTripper) http.RoundTripper {
				transport := base.(*http.Transport)
				transport.Proxy, transport.DialContext, transport.Protocols = nil, network.dial, &http2
				return roundTripper(func(r *http.Request) (*http.Response, error) {
					if r.URL.Path == "/token" {
						return f.world.RoundTrip(r)
					}
					return transport.RoundTrip(r)
				})
			},
		})
		require.NoError(f, err)
		f.pool, err = cloud.Pool(provider.PoolConfig{Settings: settings.New(map[string]string{"project": "acme", "zone": zoneB, "mig_name": "workers"})})
		require.NoError(f, err)
		f.observe()

		network.latest.Load().dead.Store(true)
		for began := time.Now(); ; time.Sleep(time.Second) {
			ctx, cancel := context.WithTimeout(f.Context(), 5*time.Second)
			_, err := f.pool.Observe(ctx, provider.Query{})
			cancel()
			if err == nil {
				break
			}
			require.Less(f, time.Since(began), time.Minute)
		}
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
