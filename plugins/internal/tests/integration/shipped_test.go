//go:build integration && linux

package integration

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestIntegrationShipped runs the files that an operator copies. Its parts wait
// on Nomad's timers for most of their time, so they run at once, however few
// tests -parallel allows.
func TestIntegrationShipped(t *testing.T) {
	t.Parallel()
	var parts sync.WaitGroup
	for name, part := range map[string]func(*testing.T){
		"job":       testTheJob,
		"no-acls":   testTheJobWithoutACLs,
		"failover":  testFailover,
		"dashboard": testTheDashboard,
		"tutorial":  testTheTutorial,
	} {
		parts.Go(func() { t.Run(name, part) })
	}
	parts.Wait()
}

// inRepository gives the absolute path of a file of this repository.
func inRepository(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("../../../..", name))
	require.NoError(t, err)
	return path
}

func shipped(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(inRepository(t, name))
	require.NoError(t, err)
	return string(content)
}

// replaced fails if the text has changed so that there is nothing to replace.
func replaced(t *testing.T, text, old, replacement string) string {
	t.Helper()
	require.Contains(t, text, old)
	return strings.ReplaceAll(text, old, replacement)
}
