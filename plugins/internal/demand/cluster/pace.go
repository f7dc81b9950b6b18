package cluster

import "time"

// Each list may take one part in so many of the time. Together that is a fifth.
const (
	allocsShare = 9
	jobsShare   = 22
	nodesShare  = 25

	// leastRest gathers a burst of changes into one reading.
	leastRest = time.Second
	// longestRest keeps one slow call from stopping the readings for minutes. Only
	// a list that is slow again within forgiveEvery rests for longer.
	longestRest  = 30 * time.Second
	forgiveEvery = 10 * time.Minute
)

// paced is a list that rests after each reading, for longer the longer it took.
type paced struct {
	share int
	// paidUp is when the list will be within its share again, and next when it may be read.
	paidUp, next time.Time
	// slowAt is when a reading last called for more than longestRest.
	slowAt time.Time
	// index is Nomad's for the last good reading, and asOf is the latest time at
	// which that reading is known to have been true.
	index uint64
	asOf  time.Time
}

func (p *paced) rested() bool { return !time.Now().Before(p.next) }

// changed also takes an index that has not moved as proof that the list is current.
func (p *paced) changed(latest seen) bool {
	if !latest.at.After(p.asOf) && !p.asOf.IsZero() {
		return latest.index > p.index
	}
	// After a restore from a snapshot the index is lower.
	if latest.index != p.index || p.asOf.IsZero() {
		return true
	}
	p.asOf = latest.at
	return false
}

type timedReading struct {
	list  *paced
	began time.Time
}

func (p *paced) begin() timedReading { return timedReading{p, time.Now()} }

// end adds to a rest that a reading has cut short.
func (r timedReading) end(err error) {
	now, took := time.Now(), time.Since(r.began)
	owed := max(0, r.list.paidUp.Sub(r.began)) + took*time.Duration(r.list.share-1)
	if owed > longestRest {
		if err != nil || now.Sub(r.list.slowAt) > forgiveEvery {
			owed = longestRest
		}
		r.list.slowAt = now
	}
	r.list.paidUp, r.list.next = now.Add(owed), now.Add(max(leastRest, owed))
}
