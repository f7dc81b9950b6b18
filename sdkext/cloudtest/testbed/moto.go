//go:build integration && linux

package testbed

import (
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// StartMoto runs moto's imitation of AWS, and returns its URL.
func StartMoto(t testing.TB) (url string) {
	t.Helper()
	program := findProgram(t, "moto_server", "moto flask flask-cors")
	server, err := startProcess("Running on", func(string) (*exec.Cmd, error) {
		ports, err := freePorts(1)
		if err != nil {
			return nil, err
		}
		url = "http://" + loopback(ports[0])
		cmd := exec.Command(program, "--host", "127.0.0.1", "--port", strconv.Itoa(ports[0]))
		cmd.Env = []string{"AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=fake", "AWS_SECRET_ACCESS_KEY=fake", "PYTHONUNBUFFERED=1"}
		return cmd, nil
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("moto's last output:\n%s", server.tail())
		}
		assert.NoError(t, server.stop())
	})
	return url
}
