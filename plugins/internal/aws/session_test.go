package aws_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/tests/awstest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakeaws"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

func TestMain(m *testing.M) {
	awstest.Isolate()
	m.Run()
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func writeFile(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func newWorld(t *testing.T) *cloudtest.World {
	world := cloudtest.New(t, cloudtest.Config{})
	fakeaws.In(world) // The fake serves AWS only once it has been asked for.
	return world
}

var noKeys = map[string]string{"aws_access_key_id": "", "aws_secret_access_key": ""}

func TestRegionPrecedence(t *testing.T) {
	assert.Equal(t, "us-east-1", aws.Region(settings.New()))
	t.Setenv("AWS_CONFIG_FILE", writeFile(t, []byte("[default]\nregion = eu-west-3\n")))
	assert.Equal(t, "eu-west-3", aws.Region(settings.New()))
	t.Setenv("AWS_REGION", "eu-west-2")
	assert.Equal(t, "eu-west-2", aws.Region(settings.New()))
	assert.Equal(t, "eu-west-1", aws.Region(settings.New(map[string]string{"aws_region": "eu-west-1"})))
}

func TestConnectNamesBadKeys(t *testing.T) {
	for key, value := range map[string]string{"aws_role_arn": "autoscaler", "aws_credential_provider": "vault", "aws_region": "EU West"} {
		_, err := aws.Connect(awstest.Env(nil, map[string]string{key: value, "aws_access_key_id": ""}))
		assert.ErrorContains(t, err, key)
	}
}

func TestAssumedRoleIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := newWorld(t)
		session, err := aws.Connect(awstest.Env(world, map[string]string{"aws_role_arn": "arn:aws:iam::210987654321:role/scaler"}))
		require.NoError(t, err)
		assert.Zero(t, world.Count(cloudtest.Match{}))
		for range 2 {
			account, err := session.Account(t.Context(), awstest.Region)
			require.NoError(t, err)
			assert.Equal(t, "aws:210987654321", account)
			time.Sleep(2 * time.Hour)
		}
	})
}

func TestDefaultChainSendsThroughWrapAndTrustsTheCABundle(t *testing.T) {
	world := newWorld(t)
	server := httptest.NewTLSServer(world)
	defer server.Close()
	// The clients inside the credential chain ignore AWS_ENDPOINT_URL.
	t.Setenv("AWS_ENDPOINT_URL_STS", server.URL)
	t.Setenv("AWS_CA_BUNDLE", writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	t.Setenv("AWS_CONFIG_FILE", writeFile(t, []byte("[default]\nrole_arn = arn:aws:iam::210987654321:role/scaler\nsource_profile = base\n"+
		"[profile base]\naws_access_key_id = key\naws_secret_access_key = secret\n")))

	var calls int
	env := awstest.Env(nil, noKeys)
	env.Wrap = func(next http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(r *http.Request) (*http.Response, error) {
			if r.URL.Host != server.Listener.Addr().String() {
				return nil, fmt.Errorf("%s is not the test's server", r.URL.Host)
			}
			calls++
			return next.RoundTrip(r)
		})
	}
	session, err := aws.Connect(env)
	require.NoError(t, err)
	account, err := session.Account(t.Context(), awstest.Region)
	require.NoError(t, err)
	assert.Equal(t, "aws:210987654321", account)
	assert.Equal(t, 2, calls)
}

func TestMissingCredentialsNeedAnOperator(t *testing.T) {
	session, err := aws.Connect(awstest.Env(newWorld(t), noKeys))
	require.NoError(t, err)
	_, err = session.Account(t.Context(), awstest.Region)
	assert.Equal(t, refusal.Permission, refusal.From(err)[0].Class)
}

func TestCredentialProcessOutputStaysOutOfErrors(t *testing.T) {
	t.Setenv("AWS_CONFIG_FILE", writeFile(t, []byte("[default]\ncredential_process = echo hunter2\n")))
	session, err := aws.Connect(awstest.Env(newWorld(t), noKeys))
	require.NoError(t, err)
	_, err = session.Account(t.Context(), awstest.Region)
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestFailedCalls(t *testing.T) {
	for _, test := range []struct {
		fault    cloudtest.Fault
		class    refusal.Class
		attempts int
	}{
		{cloudtest.Fault{Drop: true}, refusal.Transient, 2},
		{cloudtest.Fault{Status: http.StatusBadGateway, Code: "Novel", Message: "?"}, refusal.Transient, 2},
		{cloudtest.Fault{Status: http.StatusForbidden, Code: "Novel", Message: "?"}, refusal.Permission, 1},
		{cloudtest.Fault{Status: http.StatusBadRequest, Code: "Novel", Message: "?"}, refusal.Config, 1},
		{cloudtest.Fault{Status: http.StatusServiceUnavailable, Code: "RequestLimitExceeded"}, refusal.Throttle, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			world := newWorld(t)
			world.Inject(test.fault)
			session, err := aws.Connect(awstest.Env(world, nil))
			require.NoError(t, err)
			_, err = session.Account(t.Context(), awstest.Region)
			assert.Equal(t, test.class, refusal.From(err)[0].Class, fmt.Sprint(test.fault))
			assert.Equal(t, test.attempts, world.Count(cloudtest.Match{}))
		})
	}
}
