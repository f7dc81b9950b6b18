package ledger

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"
)

const (
	// maxRecordSize leaves a margin under the 64 KiB of a Nomad variable.
	maxRecordSize = 60 << 10
	// maxUnpackedSize bounds what a damaged record can expand to.
	maxUnpackedSize = 16 << 20
)

type record interface {
	header() *Header
	// moveTimes adds to every time in the record.
	moveTimes(by time.Duration)
}

// encode sheds what matters least until the record fits. It changes the record.
func encode(r record) ([]byte, error) {
	for {
		data, err := json.Marshal(r)
		if err != nil || len(data) <= maxRecordSize {
			return data, err
		}
		if s, ok := r.(interface{ shed() bool }); !ok || !s.shed() {
			return nil, fmt.Errorf("a record of %d bytes is over the limit of %d", len(data), maxRecordSize)
		}
	}
}

// shed makes the record smaller, if it can. Losing a hold costs a repeated
// refusal, but the checkpoint has the goal and the requests in doubt.
func (g *Group) shed() bool {
	switch {
	case g.Checkpoint != nil:
		g.Checkpoint, g.PackedCheckpoint = nil, pack(g.Checkpoint)
	case len(g.PackedCheckpoint) > maxRecordSize*3/4:
		g.dropCheckpoint() // In base64 it is over the limit by itself.
	case slices.ContainsFunc(g.Pools, func(p Pool) bool { return p.Machines != nil }):
		g.Pools = slices.Clone(g.Pools)
		for i := range g.Pools {
			g.Pools[i].Machines = nil
		}
	case len(g.Freed) > 0:
		g.Freed = nil
	case len(g.Holds) > 0:
		g.Holds = g.Holds[:len(g.Holds)/2]
	case g.PackedCheckpoint != nil:
		g.dropCheckpoint()
	default:
		return false
	}
	return true
}

func (g *Group) dropCheckpoint() { g.PackedCheckpoint, g.CheckpointDropped = nil, true }

func pack(data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(data) // A buffer takes any write.
	_ = w.Close()
	return packed.Bytes()
}

func unpack(packed []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(reader, maxUnpackedSize))
}

// parse gives an error for anything but a record of our format.
func parse(data []byte, r record) error {
	// A newer format may also fail to parse, and its number is the better explanation.
	err := json.Unmarshal(data, r)
	if found := r.header().Format; found > format || err == nil && found != format {
		return fmt.Errorf("it has format %d, and this release reads format %d", found, format)
	}
	return err
}

// unpack leaves a damaged checkpoint out, for the rest of the record is sound.
func (g *Group) unpack() error {
	if g.PackedCheckpoint == nil {
		return nil
	}
	data, err := unpack(g.PackedCheckpoint)
	if g.PackedCheckpoint = nil; err == nil {
		g.Checkpoint = data
	}
	return err
}
