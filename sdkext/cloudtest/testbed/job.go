//go:build integration && linux

package testbed

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
)

// taskScript runs until it is told to stop, and then for as long as its node
// is held. It also ends with the test's process, however that ends. Its
// arguments are that process's ID, the path of the hold, and where to leave its
// workload identity.
const taskScript = `
trap 'told=yes' INT TERM
echo "$NOMAD_TOKEN" >"$3"
while [ -d "/proc/$1" ] && { [ -z "$told" ] || [ -e "$2" ]; }; do sleep 0.3; done
exit 0
`

// Job is a raw_exec job whose tasks do nothing.
type Job struct {
	Name string
	// Namespace defaults to "default", and Type to "service".
	Namespace, Type string
	Count, CPU      int
	OnePerNode      bool
}

// Run registers or updates a job.
func (n *Nomad) Run(t testing.TB, j Job) {
	t.Helper()
	task := api.NewTask("main", "raw_exec").
		SetConfig("command", "/bin/sh").
		SetConfig("args", []string{"-c", taskScript, "task", strconv.Itoa(os.Getpid()), filepath.Join(n.holds, j.Name+"@${node.unique.name}"), n.identityPath(j.Name)}).
		Require(&api.Resources{CPU: &j.CPU, MemoryMB: new(32)}).
		// Without logs there is one process less for each task.
		SetLogConfig(&api.LogConfig{Disabled: new(true), MaxFiles: new(1), MaxFileSizeMB: new(1)})
	task.Identity = &api.WorkloadIdentity{Env: true}
	task.KillTimeout = new(10 * time.Minute)
	group := api.NewTaskGroup("main", j.Count).AddTask(task).RequireDisk(&api.EphemeralDisk{SizeMB: new(10)})
	job := &api.Job{
		ID: &j.Name, Namespace: new(cmp.Or(j.Namespace, api.DefaultNamespace)), Type: new(cmp.Or(j.Type, api.JobTypeService)),
		TaskGroups: []*api.TaskGroup{group},
	}
	if *job.Type == api.JobTypeService {
		// No deployment and no pacing, so that only a hold slows anything down.
		group.Update = &api.UpdateStrategy{MaxParallel: new(0)}
		group.Migrate = &api.MigrateStrategy{MaxParallel: &j.Count, HealthCheck: new("task_states"), MinHealthyTime: new(time.Millisecond)}
	}
	if j.OnePerNode {
		job.Constrain(api.NewConstraint("", api.ConstraintDistinctHosts, "true"))
	}
	_, _, err := n.Admin.Jobs().Register(job, &api.WriteOptions{Namespace: *job.Namespace})
	require.NoError(t, err)
}

// Hold keeps a job's tasks on a node shutting down, once they are told to stop,
// until release is called. It makes a drain last as long as a test needs.
func (n *Nomad) Hold(t testing.TB, job, nodeName string) (release func()) {
	t.Helper()
	path := filepath.Join(n.holds, job+"@"+nodeName)
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	return func() { require.NoError(t, os.RemoveAll(path)) }
}

// Allocations lists those of a job, in whichever namespace, or with "" of every job.
func (n *Nomad) Allocations(job string) ([]*api.AllocationListStub, error) {
	all, _, err := n.Admin.Allocations().List(&api.QueryOptions{Namespace: api.AllNamespacesNamespace})
	return slices.DeleteFunc(all, func(a *api.AllocationListStub) bool { return job != "" && a.JobID != job }), err
}

// AwaitRunning waits until a job has that many allocations running, and none
// starting or shutting down, and returns them.
func (n *Nomad) AwaitRunning(t testing.TB, job string, count int) (running []*api.AllocationListStub) {
	t.Helper()
	Await(t, fmt.Sprintf("%s runs %d allocation(s)", job, count), func() error {
		all, err := n.Allocations(job)
		if err != nil {
			return err
		}
		running = nil
		for _, a := range all {
			switch {
			case a.ClientStatus == api.AllocClientStatusRunning && a.DesiredStatus == api.AllocDesiredStatusRun:
				running = append(running, a)
			case a.ClientStatus == api.AllocClientStatusRunning, a.ClientStatus == api.AllocClientStatusPending:
				return fmt.Errorf("%s on %s is %s, and should %s", a.Name, a.NodeName, a.ClientStatus, a.DesiredStatus)
			}
		}
		if len(running) != count {
			return fmt.Errorf("it runs %d", len(running))
		}
		return nil
	})
	return running
}

// AwaitNodes waits until Nomad knows just that many nodes, all of them ready
// and eligible, and returns them.
func (n *Nomad) AwaitNodes(t testing.TB, count int) (nodes []*api.NodeListStub) {
	t.Helper()
	Await(t, fmt.Sprintf("Nomad has %d eligible node(s) and no other", count), func() (err error) {
		if nodes, _, err = n.Admin.Nodes().List(nil); err != nil {
			return err
		}
		for _, node := range nodes {
			if node.Status != api.NodeStatusReady || node.SchedulingEligibility != api.NodeSchedulingEligible {
				return fmt.Errorf("%s is %s and %s", node.Name, node.Status, node.SchedulingEligibility)
			}
		}
		if len(nodes) != count {
			return fmt.Errorf("it has %d", len(nodes))
		}
		return nil
	})
	return nodes
}
