//go:build unix

package ledger

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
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

func TestWhatRootSendsBelongsToTheOwnerOfTheStateDir(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can write in another user's directory")
	}
	const agentsUser = 54321
	s := &setup{T: t}
	fileBackend(s)
	dir := s.block["state_dir"]
	require.NoError(t, os.Mkdir(dir, 0o700))
	require.NoError(t, os.Chown(dir, agentsUser, agentsUser))
	require.NoError(t, s.send(Command{Verb: VerbPause}))
	require.NoError(t, filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		assert.EqualValues(t, agentsUser, info.Sys().(*syscall.Stat_t).Uid, path)
		return err
	}))
}
