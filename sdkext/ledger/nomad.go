package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
)

// item is the one item of each variable.
const item = "record"

// nomadStore serves agents that move, stand by for each other, or run one per cloud.
type nomadStore struct {
	client *api.Client

	mu sync.Mutex
	// seen is each variable as last read or written, by key.
	seen map[string]stored
}

func (s *nomadStore) String() string { return "Nomad Variables under " + product }

// heartbeat is slow, since every write goes through the servers' Raft log.
func (s *nomadStore) heartbeat() time.Duration { return 30 * time.Second }

func (s *nomadStore) last(key string) (stored, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v, ok := s.seen[key]
	return v, ok
}

// noteRead drops a reading that a write has overtaken. Its index would make
// the next write look like a conflict.
func (s *nomadStore) noteRead(key string, before, read stored) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seen[key].index == before.index {
		s.seen[key] = read
	}
}

// put uses check-and-set, so that a slow write cannot land on top of a later one.
func (s *nomadStore) put(ctx context.Context, key string, record []byte) error {
	if _, known := s.last(key); !known {
		if _, err := s.get(ctx, key); err != nil {
			return err
		}
	}
	last, _ := s.last(key)
	err := s.write(ctx, key, last.index, record)
	if conflict, ok := errors.AsType[api.ErrCASConflict](err); ok && conflict.Conflict != nil && conflict.Conflict.ModifyIndex == 0 {
		err = s.write(ctx, key, 0, record) // It was pruned, or deleted by hand, which takes no second writer.
	}
	if _, conflict := errors.AsType[api.ErrCASConflict](err); conflict {
		return fmt.Errorf("%s/%s was changed by someone else; do two agents run one policy?", product, key)
	}
	return err
}

// swap does not use Nomad's own locks: before 1.7 a request for one overwrites
// the variable and succeeds.
func (s *nomadStore) swap(ctx context.Context, key string, read stored, record []byte) error {
	err := s.write(ctx, key, read.index, record)
	if _, conflict := errors.AsType[api.ErrCASConflict](err); conflict {
		return errConflict
	}
	return err
}

func (s *nomadStore) write(ctx context.Context, key string, index uint64, record []byte) error {
	v := &api.Variable{Path: product + "/" + key, ModifyIndex: index, Items: api.VariableItems{item: string(record)}}
	written, _, err := s.client.Variables().CheckedUpdate(v, new(api.WriteOptions).WithContext(ctx))
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		// Whether it was a conflict or a lost reply, the index must be read again.
		delete(s.seen, key)
		return explainDenial(err, "write")
	}
	s.seen[key] = stored{record, written.ModifyIndex}
	return nil
}

// get goes around the client's own reads, which take a 403 for a missing variable.
func (s *nomadStore) get(ctx context.Context, key string) (read stored, err error) {
	before, _ := s.last(key)
	var v api.Variable
	switch _, err := s.client.Raw().Query("/v1/var/"+product+"/"+key, &v, new(api.QueryOptions).WithContext(ctx)); {
	case err == nil:
		read = stored{[]byte(v.Items[item]), v.ModifyIndex}
	case nomadapi.StatusCode(err) != http.StatusNotFound:
		return stored{}, explainDenial(err, "read")
	}
	s.noteRead(key, before, read)
	return read, nil
}

func (s *nomadStore) list(ctx context.Context, folder string) (map[string][]byte, error) {
	listed, _, err := s.client.Variables().PrefixList(product+"/"+folder+"/", new(api.QueryOptions).WithContext(ctx))
	if err != nil {
		return nil, explainDenial(err, "list")
	}
	records := map[string][]byte{}
	var changed []string
	for _, meta := range listed {
		key := strings.TrimPrefix(meta.Path, product+"/")
		if last, _ := s.last(key); last.index == meta.ModifyIndex {
			records[key] = last.data
		} else {
			changed = append(changed, key)
		}
	}
	for _, err := range guard.Each(changed, nomadapi.Concurrency, func(key string) error {
		read, err := s.get(ctx, key)
		s.mu.Lock()
		defer s.mu.Unlock()
		records[key] = read.data
		return err
	}) {
		if err != nil {
			return nil, err
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.seen, func(key string, _ stored) bool {
		return records[key] == nil && strings.HasPrefix(key, folder+"/")
	})
	return records, nil
}

func (s *nomadStore) remove(ctx context.Context, key string) error {
	last, _ := s.last(key)
	_, err := s.client.Variables().CheckedDelete(product+"/"+key, last.index, new(api.WriteOptions).WithContext(ctx))
	return explainDenial(err, "destroy")
}

func explainDenial(err error, capability string) error {
	if nomadapi.StatusCode(err) != http.StatusForbidden {
		return err
	}
	return fmt.Errorf("the Nomad token is not valid, or lacks %q on the variables at %s/*: %w", capability, product, err)
}
