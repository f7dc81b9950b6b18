package cluster

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/demand/fit"
)

const (
	// pageSize bounds the memory that a reply takes, here and on the server.
	pageSize = 5000
	// longestFilter keeps a request within what proxies accept.
	longestFilter = 4000
	// fullReadEvery makes up for any change that no job's summary has shown.
	fullReadEvery = 10 * time.Minute

	notEnded = `ClientStatus matches "^(pending|running|unknown)$"`
)

// allocList has every allocation that has not ended on its client. A list of
// all is by far the dearest read, so it takes only those of jobs that changed.
type allocList struct {
	paced
	byFamily map[string][]alloc
	// outdated are the families that have changed since they were read.
	outdated map[string]bool
	// fullAt is when all were last read, or zero if they must be.
	fullAt time.Time
}

type alloc struct {
	fit.Alloc
	nodeID    unique.Handle[string]
	taskGroup unique.Handle[TaskGroup]
	system    bool
	// migrates is set if a drain would start it elsewhere.
	migrates bool
}

func (l *allocList) all() iter.Seq[*alloc] {
	return func(yield func(*alloc) bool) {
		for _, family := range l.byFamily {
			for i := range family {
				if !yield(&family[i]) {
					return
				}
			}
		}
	}
}

func (l *allocList) behind() bool { return l.fullAt.IsZero() || len(l.outdated) > 0 }

// doubtOrphans is for the allocations of a dead or purged job, whose end no
// listed summary will show.
func (l *allocList) doubtOrphans(jobs *jobList) {
	for a := range l.all() {
		if group := a.taskGroup.Value(); jobs.byID[jobID{group.Namespace, group.Job}] == nil {
			l.outdated[familyOf(group.Job)] = true
		}
	}
}

func (l *allocList) read(ctx context.Context, client *api.Client) (err error) {
	query := options(ctx)
	query.Params, query.PerPage = map[string]string{"resources": "true", "task_states": "false"}, pageSize
	query.Filter = ofFamilies(l.outdated) + " and " + notEnded
	full := l.fullAt.IsZero() || time.Since(l.fullAt) > fullReadEvery || len(query.Filter) > longestFilter
	if full {
		query.Filter = notEnded
	}

	reading := l.begin()
	defer func() { reading.end(err) }()
	found := map[string][]alloc{}
	for more := true; more; {
		var page []fit.AllocStub
		meta, err := client.Raw().Query("/v1/allocations", &page, query)
		if err != nil {
			return fmt.Errorf("listing allocations: %w", err)
		}
		for i := range page {
			family := familyOf(page[i].JobID)
			found[family] = append(found[family], allocOf(&page[i]))
		}
		more, query.NextToken = meta.NextToken != "" && meta.NextToken != query.NextToken, meta.NextToken
	}

	if full {
		l.byFamily, l.fullAt = found, time.Now()
	} else {
		maps.DeleteFunc(l.byFamily, func(family string, _ []alloc) bool { return l.outdated[family] })
		maps.Copy(l.byFamily, found)
	}
	clear(l.outdated)
	return nil
}

func allocOf(stub *fit.AllocStub) alloc {
	return alloc{
		Alloc: stub.Alloc(), nodeID: unique.Make(stub.NodeID),
		taskGroup: unique.Make(TaskGroup{stub.Namespace, stub.JobID, stub.TaskGroup}),
		system:    stub.JobType == api.JobTypeSystem || stub.JobType == api.JobTypeSysbatch,
		migrates:  stub.JobType == api.JobTypeService && stub.DesiredStatus == api.AllocDesiredStatusRun,
	}
}

// ofFamilies is one pattern, which Nomad evaluates far faster than many terms.
func ofFamilies(families map[string]bool) string {
	var names []string
	for _, family := range slices.Sorted(maps.Keys(families)) {
		// A raw string of the filter language cannot hold its own quote.
		names = append(names, strings.ReplaceAll(regexp.QuoteMeta(family), "`", `\x60`))
	}
	return "JobID matches `^(" + strings.Join(names, "|") + ")(/|$)`"
}
