package cluster

import (
	"context"
	"time"

	"github.com/hashicorp/nomad/api"
)

// mirror is the lists from which snapshots are made.
type mirror struct {
	nodes       nodeList
	jobs        jobList
	allocs      allocList
	deployments failedDeployments
	sight       sight
	// client is the one whose token was checked.
	client *api.Client

	// snapshot is nil while the lists have changed since it was made.
	snapshot *Snapshot
	// jobsLag is set while the jobs are older than the allocations. Work that was
	// placed in between would count as both running and waiting, and be bought for.
	jobsLag bool
}

func newMirror() *mirror {
	return &mirror{
		nodes:  nodeList{paced: paced{share: nodesShare}, byID: map[string]versionedNode{}},
		jobs:   jobList{paced: paced{share: jobsShare}, specs: map[jobID]spec{}},
		allocs: allocList{paced: paced{share: allocsShare}, outdated: map[string]bool{}},
	}
}

// update reads each list that has changed and has had its rest. The reading has
// no snapshot until every list has been read once.
func (m *mirror) update(ctx context.Context, client *api.Client, nodes, jobs seen) (Reading, error) {
	m.checkToken(ctx, client)
	if m.nodes.changed(nodes) && m.nodes.rested() {
		m.snapshot = nil
		if err := m.nodes.read(ctx, client); err != nil {
			return Reading{}, err
		}
		m.allocs.doubtOrphans(&m.jobs) // The end of any allocation moves the nodes' index.
	}
	if m.jobs.changed(jobs) && m.jobs.rested() {
		if err := m.readJobs(ctx, client, &m.jobs.paced); err != nil {
			return Reading{}, err
		}
	}
	if m.allocs.behind() && m.allocs.rested() && !m.jobs.asOf.IsZero() {
		if err := m.readAllocs(ctx, client); err != nil {
			return Reading{}, err
		}
	}
	if m.jobsLag {
		if err := m.readJobs(ctx, client, &m.allocs.paced); err != nil {
			return Reading{}, err
		}
	}
	if !m.allocs.behind() {
		m.allocs.asOf = m.jobs.asOf
	}
	return m.reading(ctx, client)
}

func (m *mirror) checkToken(ctx context.Context, client *api.Client) {
	replaced := m.client != nil && m.client != client
	if !replaced && time.Now().Before(m.sight.next) {
		return
	}
	m.client = client
	// No index moves when a token is granted more.
	if m.sight.check(ctx, client) {
		m.jobs.asOf, m.allocs.asOf, m.allocs.fullAt = time.Time{}, time.Time{}, time.Time{}
		m.deployments.outdated = true
	}
}

func (m *mirror) readJobs(ctx context.Context, client *api.Client, payer *paced) error {
	changed, err := m.jobs.read(ctx, client, payer)
	for _, job := range changed {
		m.allocs.outdated[familyOf(job.ID)] = true
		m.deployments.outdated = m.deployments.outdated || job.Type == api.JobTypeService
		m.snapshot = nil
	}
	m.jobsLag = m.jobsLag && err != nil
	return err
}

func (m *mirror) readAllocs(ctx context.Context, client *api.Client) error {
	if m.deployments.outdated {
		reading := m.allocs.begin()
		err := m.deployments.read(ctx, client)
		if reading.end(err); err != nil {
			return err
		}
	}
	err := m.allocs.read(ctx, client)
	if err == nil {
		m.allocs.asOf, m.jobsLag, m.snapshot = m.jobs.asOf, true, nil
	}
	return err
}

func (m *mirror) reading(ctx context.Context, client *api.Client) (Reading, error) {
	asOf := earliest(m.nodes.asOf, m.jobs.asOf, m.allocs.asOf)
	if asOf.IsZero() {
		return Reading{}, nil
	}
	if m.snapshot == nil {
		leaving := mustLeave(&m.nodes, &m.allocs)
		err := m.jobs.readSpecs(ctx, client, leaving)
		s := &Snapshot{Nodes: nodesWithAllocs(&m.nodes, &m.allocs), Abandoned: m.deployments.abandoned(&m.jobs)}
		s.work(&m.jobs, &m.allocs, leaving)
		if err != nil {
			// One job that cannot be read must not hide the work of all the others.
			return Reading{s, asOf, true}, err
		}
		m.snapshot = s
	}
	return Reading{m.snapshot, asOf, m.sight.lacks != nil}, nil
}

// nextRead gives the end of the first rest that a change is waiting for.
func (m *mirror) nextRead(nodes, jobs seen) (at time.Time, ok bool) {
	var times []time.Time
	if m.nodes.changed(nodes) {
		times = append(times, m.nodes.next)
	}
	if m.jobs.changed(jobs) {
		times = append(times, m.jobs.next)
	}
	if m.allocs.behind() && !m.jobs.asOf.IsZero() {
		times = append(times, m.allocs.next)
	}
	if len(times) == 0 {
		return time.Time{}, false
	}
	return earliest(times...), true
}
