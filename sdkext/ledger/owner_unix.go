//go:build unix

package ledger

import (
	"os"
	"path/filepath"
	"syscall"
)

// giveToOwner makes the file, and the directories above it, those of whoever owns
// the state_dir. The agent could not read what a command run with sudo has written.
func (s *fileStore) giveToOwner(file string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	info, err := os.Stat(s.dir)
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	if owner.Uid == 0 {
		return nil
	}
	// The owner's links must not lead root out of the directory.
	root, err := os.OpenRoot(s.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	path, err := filepath.Rel(s.dir, file)
	for ; err == nil && path != "."; path = filepath.Dir(path) {
		err = root.Lchown(path, int(owner.Uid), int(owner.Gid))
	}
	return err
}
