//go:build integration && linux

// Package testbed runs real Nomad and moto processes for the integration
// tests, on loopback only, and removes them when the test ends.
//
// It is not under an internal directory because the tests of both sdkext and
// examples use it. Its build tag keeps it out of everything else.
package testbed

import (
	"os"
	"os/exec"
	"testing"
	"time"
)

const (
	// Patience is far more than any one step takes on a loaded machine. Only a
	// test that is about to fail waits that long.
	Patience = 3 * time.Minute
	poll     = 100 * time.Millisecond
)

// Await calls check until it returns nil, and fails with its last error if it never does.
func Await(t testing.TB, what string, check func() error) {
	t.Helper()
	began := time.Now()
	for err := check(); err != nil; err = check() {
		if time.Since(began) > Patience {
			t.Fatalf("gave up waiting until %s: %v", what, err)
		}
		time.Sleep(poll)
	}
	t.Logf("%s (after %.1fs)", what, time.Since(began).Seconds())
}

// findProgram skips the test if the program is missing, except in CI, where a
// skip would pass for success.
func findProgram(t testing.TB, name, packages string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		giveUp := t.Skipf
		if os.Getenv("CI") != "" {
			giveUp = t.Fatalf
		}
		giveUp("%s is not on PATH. To get it: micromamba create --prefix DIR --channel conda-forge %s, then add DIR/bin to PATH", name, packages)
	}
	return path
}
