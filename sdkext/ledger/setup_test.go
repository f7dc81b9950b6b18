package ledger

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakenomad"
)

// setup is an empty store on virtual time, and the log of all who open it.
type setup struct {
	*testing.T
	block map[string]string
	log   warnings
	// cutOff makes the store unreachable until mend is called.
	cutOff func() (mend func())

	// The rest is for Nomad Variables only.
	nomad       http.RoundTripper
	unreachable atomic.Bool
	// intercept, if set, takes the place of each call to Nomad.
	intercept func(*http.Request) (*http.Response, error)
}

// backend prepares a setup for one kind of store.
type backend func(*setup)

func runSuite(t *testing.T, suite map[string]func(*setup), prepare backend) {
	for _, name := range slices.Sorted(maps.Keys(suite)) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &setup{T: t}
				prepare(s)
				suite[name](s)
			})
		})
	}
}

func fileBackend(s *setup) {
	dir := filepath.Join(s.TempDir(), "state")
	s.block = map[string]string{"state_dir": dir}
	// A file in the directory's place stops even root.
	s.cutOff = func() func() {
		require.NoError(s, errors.Join(os.MkdirAll(dir, 0o700), os.Rename(dir, dir+".away"), os.WriteFile(dir, nil, 0o600)))
		return func() { require.NoError(s, errors.Join(os.Remove(dir), os.Rename(dir+".away", dir))) }
	}
}

func fakeNomadBackend(s *setup) {
	world := cloudtest.New(s, cloudtest.Config{})
	fakenomad.In(world)
	s.useNomad("http://nomad.invalid", "", world)
}

func (s *setup) useNomad(address, token string, transport http.RoundTripper) {
	s.block, s.nomad = map[string]string{"ledger": "nomad", "nomad_address": address, "nomad_token": token}, transport
	s.block["state_dir"] = s.TempDir()
	s.cutOff = func() func() {
		s.unreachable.Store(true)
		return func() { s.unreachable.Store(false) }
	}
}

func (s *setup) RoundTrip(r *http.Request) (*http.Response, error) {
	if s.unreachable.Load() {
		return nil, errors.New("connection refused")
	}
	if s.intercept != nil {
		return s.intercept(r)
	}
	return s.nomad.RoundTrip(r)
}

// open gives the ledger as one more process would see it.
func (s *setup) open() *Ledger {
	l, err := Open(s.block, hclog.New(s.log.options()), func(http.RoundTripper) http.RoundTripper { return s })
	require.NoError(s, err)
	return l
}

// plant stores bytes as they are.
func (s *setup) plant(key string, data []byte) {
	require.NoError(s, s.open().store.put(s.Context(), key, data))
}

// group reads a record that must be there.
func (s *setup) group(name string) *Group {
	s.Helper()
	g := s.open().Group(s.Context(), name)
	require.NotNil(s, g, "no record of %q; warnings: %q", name, s.log.lines())
	return g
}

func (s *setup) groupNames(l *Ledger) (names []string) {
	groups, err := l.Groups(s.Context())
	require.NoError(s, err)
	for _, g := range groups {
		names = append(names, g.Name)
	}
	return names
}

func (s *setup) requireOneWarning(part string) {
	s.Helper()
	require.Len(s, s.log.lines(), 1)
	require.Contains(s, s.log.lines()[0], part)
}

// warnings collects what is logged at that level or above.
type warnings struct {
	mu   sync.Mutex
	text strings.Builder
}

func (w *warnings) options() *hclog.LoggerOptions {
	return &hclog.LoggerOptions{Level: hclog.Warn, Output: &w.text, Mutex: &w.mu}
}

func (w *warnings) lines() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(strings.Lines(w.text.String()))
}

// countingStore counts the writes that reach a store.
type countingStore struct {
	store
	puts, lists int
}

func (c *countingStore) list(ctx context.Context, folder string) (map[string][]byte, error) {
	c.lists++
	return c.store.list(ctx, folder)
}

func (c *countingStore) put(ctx context.Context, key string, record []byte) error {
	c.puts++
	return c.store.put(ctx, key, record)
}
