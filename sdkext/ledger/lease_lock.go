package ledger

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
)

// life is what a process's lock file says of it.
type life int

const (
	// unknown is all that can be said of a process on another host.
	unknown life = iota
	alive
	dead
)

// processLocks is a folder of the state_dir, in which each process that takes
// leases keeps a file locked. The system lets go of it when the process dies,
// so a restart does not have to wait for the old leases to lapse.
type processLocks struct {
	files  *fileStore
	folder string
}

func (p processLocks) path(id string) string {
	return filepath.Join(p.files.path(p.folder), segment(id)+lockExtension)
}

// run gives up as the store does. A failure only costs the quick takeover.
func (p processLocks) run(ctx context.Context, f func()) (finished bool) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return p.files.change(ctx, p.folder, func() error { f(); return nil }) == nil
}

// hold gives nil if it cannot.
func (p processLocks) hold(ctx context.Context, id string) *flock.Flock {
	lock := flock.New(p.path(id))
	finished := p.run(ctx, func() {
		if os.MkdirAll(filepath.Dir(lock.Path()), 0o700) != nil {
			return
		}
		if locked, _ := lock.TryLock(); !locked {
			_ = os.Remove(lock.Path()) // Unlocked, it would say that we are dead.
		}
	})
	if !finished || !lock.Locked() {
		return nil
	}
	return lock
}

func (p processLocks) life(ctx context.Context, id string) life {
	var found life
	if !p.run(ctx, func() { found = probe(p.path(id)) }) {
		return unknown
	}
	return found
}

func probe(path string) life {
	// A shared lock, so that two who look do not take each other for the owner.
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	switch free, err := lock.TryRLock(); {
	case err != nil:
		return unknown
	case free:
		return dead
	default:
		return alive
	}
}

// sweep removes the files of the dead, but for those whose entries remain.
func (p processLocks) sweep(ctx context.Context, listed []agent) {
	p.run(ctx, func() {
		entries, _ := os.ReadDir(p.files.path(p.folder))
		for _, entry := range entries {
			path := filepath.Join(p.files.path(p.folder), entry.Name())
			needed := slices.ContainsFunc(listed, func(a agent) bool { return p.path(a.ID) == path })
			if strings.HasSuffix(path, lockExtension) && !needed && probe(path) == dead {
				_ = os.Remove(path)
			}
		}
	})
}
