package mig

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/settings"
)

func TestCredentials(t *testing.T) {
	const key = `{"type":"authorized_user","client_id":"id","client_secret":"hunter2","refresh_token":"token"}`
	path := filepath.Join(t.TempDir(), "key.json")
	require.NoError(t, os.WriteFile(path, []byte(key), 0o600))
	world := cloudtest.New(t, cloudtest.Config{})
	fakegce.In(world).AddMIG(fakegce.MIGConfig{Project: "acme", Zone: "us-east1-b", Name: "workers", Size: 2})
	connectWith := func(value string) (provider.Cloud, error) {
		return connect(provider.Env{
			Settings: settings.New(map[string]string{"credentials": value}),
			Wrap:     func(http.RoundTripper) http.RoundTripper { return world },
		})
	}

	for _, value := range []string{key, "\r\n" + key + "\r\n", path} {
		cloud, err := connectWith(value)
		require.NoError(t, err)
		pool, err := cloud.Pool(provider.PoolConfig{Settings: settings.New(map[string]string{"project": "acme", "zone": "us-east1-b", "mig_name": "workers"})})
		require.NoError(t, err)
		seen, err := pool.Observe(t.Context(), provider.Query{})
		require.NoError(t, err)
		assert.Len(t, seen.Members, 2)
	}
	for _, mangled := range []string{key[1:], key[:len(key)-1], `{"client_secret":"hunter2"}`} {
		_, err := connectWith(mangled)
		require.ErrorContains(t, err, "credentials: expected a key")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
