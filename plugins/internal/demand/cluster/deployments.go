package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

const missedDeadline = "its deployment missed the progress deadline, so Nomad no longer tries to place it; run the job again"

// failedDeployments are those that missed their progress deadline.
type failedDeployments struct {
	list []*api.Deployment
	// outdated is set when a service has changed since they were read.
	outdated bool
}

func (f *failedDeployments) read(ctx context.Context, client *api.Client) error {
	query := options(ctx)
	query.Filter = `Status == "failed"`
	list, _, err := client.Deployments().List(query)
	if err != nil {
		return fmt.Errorf("listing deployments: %w", err)
	}
	f.list = slices.DeleteFunc(list, func(d *api.Deployment) bool {
		return d == nil || !strings.Contains(d.StatusDescription, "progress deadline")
	})
	f.outdated = false
	return nil
}

// abandoned gives the work that the jobs, as they now stand, still lack.
func (f *failedDeployments) abandoned(jobs *jobList) []ledger.Work {
	var work []ledger.Work
	for _, d := range f.list {
		job := jobs.byID[jobID{d.Namespace, d.JobID}]
		if job == nil || job.Stop || job.JobModifyIndex != d.JobSpecModifyIndex {
			continue
		}
		for name, state := range d.TaskGroups {
			if state == nil {
				continue
			}
			has := job.summary(name)
			lacks := max(state.DesiredTotal-has.Running-has.Starting, state.DesiredCanaries-len(state.PlacedCanaries)) - has.Queued
			if lacks > 0 {
				work = append(work, ledger.Work{Namespace: d.Namespace, Job: d.JobID, TaskGroup: name, Allocations: lacks, Reason: missedDeadline})
			}
		}
	}
	slices.SortFunc(work, func(a, b ledger.Work) int {
		return cmp.Or(jobID{a.Namespace, a.Job}.compare(jobID{b.Namespace, b.Job}), cmp.Compare(a.TaskGroup, b.TaskGroup))
	})
	return slices.Compact(work)
}
