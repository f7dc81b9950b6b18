package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"
)

const (
	extension     = ".json"
	lockExtension = ".lock"
	// lockRetry is short, since a record is locked for one read and one write.
	lockRetry = 10 * time.Millisecond
)

var errNoDirectory = errors.New("there is no state_dir")

// fileStore serves the plugins of one host.
type fileStore struct {
	dir string
	// err is why there is no directory.
	err error

	mu sync.Mutex
	// running has a channel for each operation under way, closed at its end.
	running map[operation]chan struct{}
}

type operation struct {
	writes bool
	key    string
}

func newFileStore(dir string) *fileStore {
	s := &fileStore{dir: dir, running: map[operation]chan struct{}{}}
	switch alloc := os.Getenv("NOMAD_ALLOC_DIR"); {
	case dir != "":
	case alloc != "":
		// A job's data directory is what Nomad keeps and migrates for it.
		s.dir = filepath.Join(alloc, "data", product)
	default:
		cache, err := os.UserCacheDir()
		if s.dir = filepath.Join(cache, product); err != nil {
			s.err = fmt.Errorf("%w: %w", errNoDirectory, err)
		}
	}
	return s
}

func (s *fileStore) String() string { return s.dir }

func (s *fileStore) heartbeat() time.Duration { return 10 * time.Second }

func (s *fileStore) path(key string) string { return filepath.Join(s.dir, filepath.FromSlash(key)) }

// bounded waits for f only as long as the context lasts, for a system call on a
// dead network mount cannot be interrupted. Like operations take turns, so an
// abandoned write cannot land on a later one, and stuck ones do not pile up.
func bounded[T any](ctx context.Context, s *fileStore, op operation, f func() (T, error)) (T, error) {
	var none, result T
	if s.err != nil {
		return none, s.err
	}
	done, err := s.takeTurn(ctx, op)
	if err != nil {
		return none, err
	}
	go func() {
		result, err = f()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.running, op)
		close(done)
	}()
	select {
	case <-done:
		return result, err
	case <-ctx.Done():
		return none, fmt.Errorf("%s does not answer: %w", s.path(op.key), ctx.Err())
	}
}

func (s *fileStore) takeTurn(ctx context.Context, op operation) (chan struct{}, error) {
	for ctx.Err() == nil {
		s.mu.Lock()
		done, busy := s.running[op]
		if !busy {
			done = make(chan struct{})
			s.running[op] = done
		}
		s.mu.Unlock()
		if !busy {
			return done, nil
		}
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	return nil, fmt.Errorf("%s does not answer: %w", s.path(op.key), ctx.Err())
}

func (s *fileStore) change(ctx context.Context, key string, f func() error) error {
	_, err := bounded(ctx, s, operation{writes: true, key: key}, func() (any, error) { return nil, f() })
	return err
}

func (s *fileStore) get(ctx context.Context, key string) (stored, error) {
	data, err := bounded(ctx, s, operation{key: key}, func() ([]byte, error) { return s.read(key) })
	return stored{data: data}, err
}

func (s *fileStore) read(key string) ([]byte, error) {
	file, err := os.Open(s.path(key) + extension)
	if err != nil {
		return nil, ignoreMissing(err)
	}
	// A file cut off at the limit reads as corrupt, which it is.
	record, err := io.ReadAll(io.LimitReader(file, maxRecordSize))
	return record, errors.Join(err, file.Close())
}

func (s *fileStore) put(ctx context.Context, key string, record []byte) error {
	return s.change(ctx, key, func() error {
		if err := os.MkdirAll(filepath.Dir(s.path(key)), 0o700); err != nil {
			return err
		}
		return atomic.WriteFile(s.path(key)+extension, bytes.NewReader(record))
	})
}

func (s *fileStore) swap(ctx context.Context, key string, read stored, record []byte) error {
	return s.change(ctx, key, func() error {
		if err := os.MkdirAll(filepath.Dir(s.path(key)), 0o700); err != nil {
			return err
		}
		// The record itself cannot be locked, since each write replaces the file.
		lock := flock.New(s.path(key) + lockExtension)
		if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
			return fmt.Errorf("locking %s: %w", lock.Path(), err)
		}
		defer lock.Close()
		switch present, err := s.read(key); {
		case err != nil:
			return err
		case !bytes.Equal(present, read.data):
			return errConflict
		}
		if err := atomic.WriteFile(s.path(key)+extension, bytes.NewReader(record)); err != nil {
			return err
		}
		return errors.Join(s.giveToOwner(s.path(key)+extension), s.giveToOwner(lock.Path()))
	})
}

func (s *fileStore) list(ctx context.Context, folder string) (map[string][]byte, error) {
	return bounded(ctx, s, operation{key: folder}, func() (map[string][]byte, error) {
		entries, err := os.ReadDir(s.path(folder))
		if err != nil {
			return nil, ignoreMissing(err)
		}
		records := map[string][]byte{}
		for _, entry := range entries {
			name, ok := strings.CutSuffix(entry.Name(), extension)
			if !ok || entry.IsDir() {
				continue
			}
			key := folder + "/" + name
			if records[key], err = s.read(key); err != nil {
				return nil, err
			}
		}
		return records, nil
	})
}

func (s *fileStore) remove(ctx context.Context, key string) error {
	return s.change(ctx, key, func() error {
		err := ignoreMissing(os.Remove(s.path(key) + extension))
		_ = os.Remove(filepath.Dir(s.path(key))) // It stays unless it is empty.
		return err
	})
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
