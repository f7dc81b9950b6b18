package removal

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWhenANodeIsEmpty(t *testing.T) {
	start := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	one := func(kind Kind, phase Phase) Work {
		return Work{Allocations: []Allocation{{ID: "a", Kind: kind, Phase: phase, StopsWithin: 55 * time.Second}}}
	}
	type inspection struct {
		second        int
		found         Work
		silent, empty bool
	}
	for name, inspections := range map[string][]inspection{
		"its client reports the end": {
			{second: 0, found: one(Service, Stopping)},
			{second: 1, found: one(Service, Ended), empty: true},
		},
		"a vanished allocation has had its time": {
			{second: 0, found: one(Batch, Wanted)},
			{second: 100}, {second: 214}, {second: 215, empty: true},
		},
		"a lost one's time runs only while its client is in touch": {
			{second: 0, found: one(Service, Lost)},
			{second: 30, found: one(Service, Lost), silent: true},
			{second: 500, found: one(Service, Lost)},
			{second: 614, found: one(Service, Lost)},
			{second: 615, found: one(Service, Lost), empty: true},
			{second: 616, found: one(Service, Lost), empty: true},
		},
		"a lost one turns out to run": {
			{second: 0, found: one(Service, Lost)},
			{second: 100, found: one(Service, Stopping)},
		},
		"a silent node is not, whatever Nomad shows": {{second: 0, silent: true}, {second: 9999, silent: true}},
		"a silent node comes back, and hears what was purged meanwhile": {
			{second: 0, silent: true}, {second: 100}, {second: 159}, {second: 160, empty: true},
		},
		"an empty node falls silent": {{second: 0, empty: true}, {second: 1, silent: true, empty: true}},
		"system jobs are ignored":    {{second: 0, found: one(System, Wanted), empty: true}},
		"a job was stopped just before": {
			{second: 0, found: Work{JobStoppedAt: start.Add(-50 * time.Second)}},
			{second: 9}, {second: 10, empty: true},
		},
		"Nomad's clock is far ahead": {
			{second: 0, found: Work{JobStoppedAt: start.Add(time.Hour)}},
			{second: 59}, {second: 60, empty: true},
		},
	} {
		w := workload{ignoreSystem: true}
		for _, i := range inspections {
			w.update(start.Add(time.Duration(i.second)*time.Second), i.found, !i.silent)
			assert.Equal(t, i.empty, w.empty, "%s: at second %d", name, i.second)
		}
	}
}
