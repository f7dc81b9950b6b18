//go:build integration && linux

package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// StartPrometheus runs Prometheus in a directory that holds these files, of
// which prometheus.yml is its configuration, and returns its URL.
func StartPrometheus(t testing.TB, files map[string]string) string {
	t.Helper()
	program := findProgram(t, "prometheus", "prometheus")
	var address string
	server, err := startProcess("Server is ready to receive web requests", func(dir string) (*exec.Cmd, error) {
		ports, err := freePorts(1)
		if err != nil {
			return nil, err
		}
		address = loopback(ports[0])
		for name, content := range files {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
				return nil, err
			}
		}
		return exec.Command(program, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+address), nil
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("Prometheus's last output:\n%s", server.tail())
		}
		assert.NoError(t, server.stop())
	})
	return "http://" + address
}

// Promtool runs that program, and requires that it succeeds.
func Promtool(t testing.TB, args ...string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), findProgram(t, "promtool", "prometheus"), args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}
