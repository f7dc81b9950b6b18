package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"sync"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/guard"
)

type jobID struct{ namespace, id string }

func (a jobID) compare(b jobID) int {
	return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.id, b.id))
}

// familyOf gives a dispatched or periodic job's parent, and any other job itself.
func familyOf(job string) string {
	family, _, _ := strings.Cut(job, "/")
	return family
}

// jobList has every job that is not dead.
type jobList struct {
	paced
	byID map[jobID]*jobStub
	// specs has only the jobs that have work to fit.
	specs map[jobID]spec
}

type jobStub struct {
	Namespace, ID, Type string
	Stop                bool
	JobModifyIndex      uint64
	JobSummary          struct {
		Summary     map[string]api.TaskGroupSummary
		ModifyIndex uint64
	}
}

func (j *jobStub) summary(group string) api.TaskGroupSummary { return j.JobSummary.Summary[group] }

// queues is false for system jobs, which queue for every node that they do not fit.
func (j *jobStub) queues() bool {
	for _, summary := range j.JobSummary.Summary {
		if summary.Queued > 0 {
			return j.Type == api.JobTypeService || j.Type == api.JobTypeBatch
		}
	}
	return false
}

type spec struct {
	version uint64
	work    []*fit.Work
}

// read gives the jobs that are new, changed or gone. A job's summary changes
// whenever one of its allocations is placed, starts or ends. The time is
// charged to the list for whose sake it reads.
func (l *jobList) read(ctx context.Context, client *api.Client, payer *paced) (changed []*jobStub, err error) {
	var stubs []jobStub
	query := options(ctx)
	query.Filter = `Status != "dead"`
	reading := payer.begin()
	meta, err := client.Raw().Query(jobsPath, &stubs, query)
	if reading.end(err); err != nil {
		return nil, fmt.Errorf("listing jobs: %w", err)
	}

	before := l.byID
	l.byID = make(map[jobID]*jobStub, len(stubs))
	for _, job := range stubs {
		id := jobID{job.Namespace, job.ID}
		if old := before[id]; old == nil || old.JobModifyIndex != job.JobModifyIndex || old.JobSummary.ModifyIndex != job.JobSummary.ModifyIndex {
			changed = append(changed, &job)
		}
		l.byID[id] = &job
		delete(before, id)
	}
	for _, gone := range before {
		changed = append(changed, gone)
	}
	l.index, l.asOf = meta.LastIndex, reading.began
	return changed, nil
}

// readSpecs takes sizes from the jobs themselves, since Nomad's account of a
// failed placement has none when there is no node.
func (l *jobList) readSpecs(ctx context.Context, client *api.Client, leaving map[TaskGroup]int) error {
	moving := map[jobID]bool{}
	for group := range leaving {
		moving[jobID{group.Namespace, group.Job}] = true
	}
	wanted := func(id jobID) bool {
		job := l.byID[id]
		return job != nil && !job.Stop && (job.queues() || moving[id] || job.Type == api.JobTypeSystem)
	}
	maps.DeleteFunc(l.specs, func(id jobID, s spec) bool { return !wanted(id) || s.version != l.byID[id].JobModifyIndex })
	var missing []jobID
	for id := range l.byID {
		if _, known := l.specs[id]; !known && wanted(id) {
			missing = append(missing, id)
		}
	}

	var mu sync.Mutex
	return cmp.Or(guard.Each(missing, concurrency, func(id jobID) error {
		var job api.Job
		query := options(ctx)
		query.Namespace = id.namespace
		if _, err := client.Raw().Query("/v1/job/"+url.PathEscape(id.id), &job, query); err != nil {
			return unlessUnreadable(err, id)
		}
		s := spec{l.byID[id].JobModifyIndex, fit.WorkOf(&job)}
		mu.Lock()
		defer mu.Unlock()
		l.specs[id] = s
		return nil
	})...)
}

// unlessUnreadable lets the work of other namespaces count while the token may
// list a job and not read it. The check of the token reports that.
func unlessUnreadable(err error, id jobID) error {
	if forbidden(err) {
		return nil
	}
	return unlessMissing(err, fmt.Sprintf("reading job %q", id.id))
}
