package mig

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

const (
	// logInterval spaces out listErrors, which shares a rate limit with writes.
	logInterval = 4 * time.Second
	// lookBack is how old an entry may be to explain a slot that was already
	// waiting when we started. The group retries every few minutes.
	lookBack = 5 * time.Minute
	// readLag is how long a slot may exist before a list shows it.
	readLag = 15 * time.Second
	// slowDelete is how long a deletion takes before its errors are looked up.
	slowDelete = 30 * time.Second
)

// wait is a slot's present spell of being created or deleted.
type wait struct {
	// since is the earliest time of an error that belongs to this spell. The
	// log keeps entries for eight days, and names are reused.
	since    time.Time
	deleting bool
	// failing is set if the last read showed errors.
	failing bool
}

func (p *pool) followWaits(query provider.Query, members []provider.Member) {
	since := time.Now().Add(-lookBack)
	if !p.observedAt.IsZero() {
		since = p.observedAt.Add(-readLag)
	}
	if query.Since.After(since) {
		since = query.Since
	}

	waits := map[string]*wait{}
	for _, m := range members {
		if m.State == provider.Running || m.State == provider.Stopped {
			continue
		}
		w := p.waits[m.ID]
		if deleting := m.State == provider.Leaving; w == nil || w.deleting != deleting {
			w = &wait{since: since, deleting: deleting}
		}
		w.failing, waits[m.ID] = len(m.Refusals) > 0, w
	}
	p.waits = waits
}

// errorLog is listErrors as last read.
type errorLog struct {
	readAt time.Time
	// latest is the newest entry by member ID. Under "" is one that names none.
	latest map[string]logEntry
}

type logEntry struct {
	at            time.Time
	code, message string
	deleting      bool
}

// addLoggedErrors supplies the causes that the instances themselves do not show.
func (p *pool) addLoggedErrors(ctx context.Context, seen *provider.Observation) {
	unexplained := func(m provider.Member) bool {
		slow := m.State == provider.Leaving && time.Since(p.waits[m.ID].since) > slowDelete
		// A slot with a machine ID is in mid-attempt, or queued.
		return slow || m.State == provider.Requested && m.MachineID == "" && len(m.Refusals) == 0
	}
	if time.Since(p.log.readAt) >= logInterval && slices.ContainsFunc(seen.Members, unexplained) {
		p.readLog(ctx)
	}

	for i := range seen.Members {
		m := &seen.Members[i]
		if unexplained(*m) {
			if logged := p.logged(m); len(logged) > 0 && m.State == provider.Leaving {
				m.Refusals = logged
			} else if len(logged) > 0 {
				m.State, m.Refusals = provider.Refused, logged
			}
		}
		// A withdrawn slot still carries the error of its creation.
		if m.State == provider.Leaving && len(m.Refusals) > 0 && m.MachineID != "" && !strings.Contains(m.Refusals[0].Message, "creation failed") {
			seen.Warnings = append(seen.Warnings, fmt.Sprintf("%s is not being deleted: %s", path.Base(m.ID), m.Refusals[0]))
		}
	}
}

func (p *pool) logged(m *provider.Member) refusal.List {
	w := p.waits[m.ID]
	for _, id := range []string{m.ID, ""} {
		if e, ok := p.log.latest[id]; ok && e.deleting == w.deleting && !e.at.Before(w.since.Truncate(time.Millisecond)) {
			return refusal.List{gce.Refuse(e.code, e.message, m.Offering)}
		}
	}
	return nil
}

// readLog keeps what it has if the read fails. A slot that stays unexplained
// is still caught by launch_timeout.
func (p *pool) readLog(ctx context.Context) {
	p.log.readAt = time.Now()
	entries, err := p.listErrors(ctx)
	if err != nil {
		return
	}
	p.log.latest = map[string]logEntry{}
	for _, entry := range entries {
		if entry == nil || entry.Error == nil {
			continue
		}
		id, e := "", logEntry{code: entry.Error.Code, message: entry.Error.Message}
		if details := entry.InstanceActionDetails; details != nil && details.Instance != "" {
			id, e.deleting = memberID(details.Instance), details.Action == "DELETING"
		}
		if e.at, err = time.Parse(time.RFC3339, entry.Timestamp); err == nil && e.at.After(p.log.latest[id].at) {
			p.log.latest[id] = e
		}
	}
}
