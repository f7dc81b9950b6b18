//go:build integration && linux

package integration

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
)

const (
	agentJob  = "autoscaler"
	agentTask = "agent"
	// The first Nomad with variable locks, and the first that shows a workload
	// identity its own policies.
	minorWithLocks    = 7
	minorWithIdentity = 11
	// commandRest spaces out polls that start a process or fetch a log.
	commandRest = 500 * time.Millisecond
)

// batchCluster has the two groups that the job example and the tutorial name.
// Their machines become fake nodes of the class "batch".
type batchCluster struct {
	*fleet
	spot, standard *fakegce.MIG
}

func newBatchCluster(t *testing.T, nomad scheduler, standardSize int) batchCluster {
	f := &fleet{T: t, scheduler: nomad, world: cloudtest.New(t, cloudtest.Config{})}
	f.nodes.RunAllocations()
	f.nodes.Join(f.world, time.Second, func(m cloudtest.Machine) *api.Node { return testbed.NewNode(m.Name, "batch") })
	return batchCluster{
		fleet:    f,
		spot:     f.addMIG(fakegce.MIGConfig{Name: "batch-spot", Template: fakegce.InstanceTemplate{Spot: true}}),
		standard: f.addMIG(fakegce.MIGConfig{Name: "batch", Size: standardSize}),
	}
}

// setSpotStock says how many more Spot VMs the cloud has.
func (c batchCluster) setSpotStock(left int) {
	fakegce.In(c.world).SetStock(demandZone, demandType, true, left)
}

func (c batchCluster) machines() int { return c.spot.Running() + c.standard.Running() }

// deployment is examples/nomad-job, run by real clients.
type deployment struct {
	batchCluster
	hosts         map[string]cloudtest.Machine
	operatorToken string
	metricsPort   int
	// restartedFor counts the slow starts of each allocation that were made good.
	restartedFor map[string]int
}

// deploy follows the steps of docs/install.md.
func deploy(c batchCluster, hosts int, settings []string, variables ...string) *deployment {
	d := &deployment{batchCluster: c, hosts: map[string]cloudtest.Machine{}, restartedFor: map[string]int{}}
	d.metricsPort, _ = testbed.ReservePorts(d)
	for i := range hosts {
		host := cloudtest.Machine{ID: fmt.Sprint(i + 1), Name: fmt.Sprintf("host-%d", i+1), Zone: demandZone, Type: demandType}
		d.hosts[host.Name] = host
		d.StartHost(d, host, "nomad-autoscaler", inRepository(d.T, "bin"))
	}
	if d.AdminToken != "" {
		d.grantRights()
	}
	d.editPolicy(settings...)

	d.submit(d.T, d.readJob(variables))
	d.Cleanup(d.showLogs)
	return d
}

func (d *deployment) grantRights() {
	if d.Minor >= minorWithIdentity {
		d.nomad(d.AdminToken, "acl", "policy", "apply", "-namespace", "default", "-job", agentJob, "autoscaler", inRepository(d.T, "examples/acl/autoscaler.hcl"))
	} else {
		d.nomad(d.AdminToken, "var", "put", "nomad/jobs/autoscaler/autoscaler/agent", "nomad_token="+d.Token(d, testbed.DocumentedPolicy(d)))
	}
	d.operatorToken = d.Token(d, shipped(d.T, "examples/acl/operator.hcl"))
}

// readJob changes only what cannot work here. The exec driver and its mounts
// need root, and the cloud's credentials must lead to the fake.
func (d *deployment) readJob(variables []string) *api.Job {
	args := []string{"job", "run", "-output"}
	variables = append(variables, "project=acme", "programs="+inRepository(d.T, "bin"), "evaluation_interval=3s", fmt.Sprint("metrics_port=", d.metricsPort))
	for _, variable := range variables {
		args = append(args, "-var", variable)
	}
	var parsed struct{ Job *api.Job }
	require.NoError(d, json.Unmarshal(d.nomad(d.AdminToken, append(args, inRepository(d.T, "examples/nomad-job/autoscaler.nomad.hcl"))...), &parsed))

	cloud, err := rig.New(rig.Options{World: d.world})
	require.NoError(d, err)
	d.Cleanup(func() { assert.NoError(d, cloud.Close()) })
	task := parsed.Job.TaskGroups[0].Tasks[0]
	task.Driver, task.VolumeMounts, task.Env = "raw_exec", nil, map[string]string{}
	for _, entry := range cloud.Environ() {
		if key, value, _ := strings.Cut(entry, "="); key != "NOMAD_ADDR" {
			task.Env[key] = value
		}
	}
	return parsed.Job
}

// command runs a program as a person would who is not on the agent's host.
func (d *deployment) command(token, program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(d.Context(), program, args...)
	cmd.Env, cmd.Stderr = []string{"HOME=" + d.TempDir(), "NOMAD_ADDR=" + d.Address, "NOMAD_TOKEN=" + token}, &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w\n%s%s", program, args[0], err, output, &stderr)
	}
	return output, nil
}

func (d *deployment) nomad(token string, args ...string) []byte {
	d.Helper()
	output, err := d.command(token, "nomad", args...)
	require.NoError(d, err)
	return output
}

// plugin runs one of our commands with the operator's token.
func (d *deployment) plugin(command string, args ...string) ([]byte, error) {
	return d.command(d.operatorToken, inRepository(d.T, "bin/plugins/gce-mig"), append([]string{command, "-ledger", "nomad"}, args...)...)
}

func (d *deployment) editPolicy(settings ...string) {
	d.nomad(d.operatorToken, append([]string{"var", "put", "-force", "nomad/jobs/autoscaler"}, settings...)...)
}

// submitWork adds work of which each allocation takes a node.
func (d *deployment) submitWork(id string, nodes int) {
	d.submit(d.T, newJob(id, api.JobTypeBatch, nodes, testbed.NodeCPU*3/4, 100))
}

// groupStatus is a part of what status -json says of a group.
type groupStatus struct {
	DryRun       bool   `json:"dry_run"`
	LeaseHolder  string `json:"lease_holder"`
	State        string
	Goal, Joined int
	Holds        []struct{ Pool, Class string }
}

func (d *deployment) awaitStatus(what string, accept func(groupStatus) bool) (accepted groupStatus) {
	d.Helper()
	d.await("status shows "+what, func() error {
		output, err := d.plugin("status", "-json")
		if err != nil {
			return err
		}
		var report struct{ Groups []groupStatus }
		require.NoError(d, json.Unmarshal(output, &report))
		i := slices.IndexFunc(report.Groups, accept)
		if i < 0 {
			return fmt.Errorf("it shows %s", output)
		}
		accepted = report.Groups[i]
		return nil
	})
	return accepted
}

func (d *deployment) awaitMachines(count int) {
	d.Helper()
	d.await(fmt.Sprintf("the cloud runs %d machine(s)", count), func() error {
		if running := d.machines(); running != count {
			return fmt.Errorf("it runs %d", running)
		}
		return nil
	})
}

// await is testbed.Await for what the agent brings about. The agent drops a
// policy whose first Status misses its deadline, which a starved machine can
// cause at this interval. Then, and for no other error, it is restarted.
func (d *deployment) await(what string, check func() error) {
	d.Helper()
	testbed.Await(d, what, func() error {
		err := check()
		if err == nil {
			return nil
		}
		time.Sleep(commandRest)
		for _, a := range d.agents() {
			if dropped := len(d.logLines(a, "error starting the policy handler", "DeadlineExceeded")); dropped > d.restartedFor[a.ID] {
				d.restartedFor[a.ID] = dropped
				err = errors.Join(err, d.Admin.Allocations().Restart(&api.Allocation{ID: a.ID}, agentTask, nil))
			}
		}
		return err
	})
}

// agents gives the job's running allocations.
func (d *deployment) agents() []*api.AllocationListStub {
	allocs, _, err := d.Admin.Jobs().Allocations(agentJob, false, nil)
	require.NoError(d, err)
	return slices.DeleteFunc(allocs, func(a *api.AllocationListStub) bool { return a.ClientStatus != api.AllocClientStatusRunning })
}

// logLines gives the lines of an agent's log that have all these parts, or none
// while the log cannot be read.
func (d *deployment) logLines(a *api.AllocationListStub, parts ...string) []string {
	file, err := d.Admin.Raw().Response("/v1/client/fs/cat/"+a.ID, &api.QueryOptions{Params: map[string]string{"path": "alloc/logs/agent.stderr.0"}})
	if err != nil {
		return nil
	}
	defer file.Close()
	log, _ := io.ReadAll(file) // What was read is still of use.
	return slices.DeleteFunc(strings.Split(string(log), "\n"), func(line string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

func (d *deployment) showLogs() {
	if !d.Failed() {
		return
	}
	allocs, _ := d.Allocations(agentJob) // The test has failed already.
	for _, a := range allocs {
		d.Logf("the agent on %s is %s, after %q:\n%s", a.NodeName, a.ClientStatus, taskEvents(a), strings.Join(d.logLines(a), "\n"))
	}
}

func taskEvents(a *api.AllocationListStub) (messages []string) {
	if state := a.TaskStates[agentTask]; state != nil {
		for _, event := range state.Events {
			messages = append(messages, event.DisplayMessage)
		}
	}
	return messages
}

// loseHost ends an agent's client and its disk as a power cut would. Purging
// the node stands in for the heartbeats that this server does not expect.
func (d *deployment) loseHost(a *api.AllocationListStub) {
	d.StopClient(d.hosts[a.NodeName])
	_, _, err := d.Admin.Nodes().Purge(a.NodeID, nil)
	require.NoError(d, err)
}
