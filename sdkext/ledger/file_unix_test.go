//go:build unix

package ledger

import (
	"context"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Opening a pipe that has no writer hangs as a dead network mount does.
func TestFileStoreGivesUpWithItsContext(t *testing.T) {
	s := newFileStore(t.TempDir())
	pipe := s.path("stuck") + extension
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	for range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		_, err := s.get(ctx, "stuck")
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	require.NoError(t, s.put(t.Context(), "other", []byte("record")))

	writer, err := os.OpenFile(pipe, os.O_RDWR, 0)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
}
