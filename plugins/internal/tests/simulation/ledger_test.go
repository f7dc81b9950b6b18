package simulation

import (
	"encoding/json"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
)

// records gives the ledger's records whose path has the part. Read through
// Nomad's API, they would meet the faults and use up their chances.
func (r *run) records(part string) map[string]string {
	found := map[string]string{}
	if r.stateDir == "" {
		for path, items := range r.nomad.Variables() {
			if strings.Contains(path, part) {
				found[path] = items["record"]
			}
		}
		return found
	}
	// A file that has gone meanwhile is no record.
	_ = filepath.WalkDir(r.stateDir, func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, ".json") && strings.Contains(path, part) {
			if data, err := os.ReadFile(path); err == nil {
				found[path] = string(data)
			}
		}
		return nil
	})
	return found
}

// overwrite stores records behind the agents' backs.
func (r *run) overwrite(records map[string]string, change func(record string) string) {
	r.ledgerChanged.mark()
	r.forgetGoals()
	for _, path := range slices.Sorted(maps.Keys(records)) {
		if record := change(records[path]); r.stateDir == "" {
			r.nomad.SetVariable(path, keys{"record": record})
		} else {
			assert.NoError(r, os.MkdirAll(filepath.Dir(path), 0o700))
			assert.NoError(r, os.WriteFile(path, []byte(record), 0o600))
		}
	}
}

// publishedGoal gives the goal in the group's record, if that can be believed.
func (r *run) publishedGoal(g *group) (goal int, ok bool) {
	if r.ledgerInDoubt() {
		return 0, false
	}
	for _, text := range r.records("/groups/" + g.name) {
		var record struct{ Goal int }
		ok = json.Unmarshal([]byte(text), &record) == nil
		goal = record.Goal
	}
	return goal, ok
}

// ledgerInDoubt reports whether a record may be unreadable, out of date or not the plugins' own.
func (r *run) ledgerInDoubt() bool {
	return r.ledgerChanged.within(noticeTime) || r.stateDir == "" && r.nomadFaults.within(noticeTime)
}

func (r *run) loseLedger() {
	r.note("the ledger is lost")
	r.overwrite(r.records(""), func(string) string { return "{" })
	if r.stateDir != "" {
		assert.NoError(r, os.RemoveAll(r.stateDir))
	}
}

// alterLedger restores a backup or edits the records, under a running agent or for its restart.
func (r *run) alterLedger() {
	backup, random := r.records(""), rand.New(rand.NewPCG(r.random.Uint64(), 0))
	alter := pick(r, func() {
		r.note("the ledger is restored from a backup")
		r.overwrite(backup, func(record string) string { return record })
	}, func() {
		r.note("the numbers in the ledger are edited")
		r.overwrite(r.records(""), func(record string) string { return editNumbers(record, random) })
	})
	if r.oneIn(3) {
		r.endLater(alter)
	} else {
		r.network.planCrash(&crash{countdown: r.between(10, 60), downtime: r.seconds(1, 20), whileDown: alter})
	}
}

var (
	numberField = regexp.MustCompile(`"(\w+)":\d+\b`)
	storedTime  = regexp.MustCompile(`[12]\d{3}-\d\d-\d\dT[\d:.]+(Z|[-+][\d:]+)`)
)

// editNumbers leaves alone a stored min, which the plugins are meant to launch up to.
func editNumbers(record string, random *rand.Rand) string {
	return numberField.ReplaceAllStringFunc(record, func(field string) string {
		name, _, _ := strings.Cut(field, ":")
		if name == `"format"` || name == `"floor"` || random.IntN(3) > 0 {
			return field
		}
		return name + ":" + strconv.Itoa([]int{-1, 0, 1, 5, 1000}[random.IntN(5)])
	})
}

// stepClock moves every stored time, which is all that a process can tell of a
// step of the clock while it was down. Virtual time itself cannot step.
func (r *run) stepClock() {
	step := pick(r, 24*time.Hour, 24*time.Hour, 3*time.Hour, -24*time.Hour, r.seconds(0, 600)-5*time.Minute)
	end := r.soldOut()
	r.raiseDemand()
	r.pass(r.seconds(20, 60))
	r.restartWith(func() {
		r.note("the stored times move by %s", step)
		r.overwrite(r.records(""), func(record string) string {
			return storedTime.ReplaceAllStringFunc(record, func(text string) string {
				at, err := time.Parse(time.RFC3339Nano, text)
				assert.NoError(r, err)
				return at.Add(step).Format(time.RFC3339Nano)
			})
		})
	})
	r.endLater(end)
}
