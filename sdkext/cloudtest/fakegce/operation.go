package fakegce

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

const (
	gceWaitLimit          = 2 * time.Minute
	gceOperationRetention = time.Hour
	gceMaxDeletes         = 1000
)

var (
	gceRequestID   = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
	gceInstanceURL = regexp.MustCompile(`^(?:(?:https://[^/]+/compute/[^/]+/)?projects/([^/]+)/)?zones/([^/]+)/instances/([^/]+)$`)
)

func (g *MIG) resize(r *cloudtest.Request) cloudtest.Response {
	if reply, done := g.checkRequestID(r, "resize"); done {
		return reply
	}
	size, err := strconv.Atoi(r.Query.Get("size"))
	if err != nil || size < 0 {
		return gceInvalid("size", r.Query.Get("size"), "Must be greater than or equal to 0")
	}
	if reply, refused := g.refuseSize(size, true); refused {
		return reply
	}
	autoscaling := g.config.Autoscaled && !g.config.AutoscalerOff
	if autoscaling && (g.regional() || !g.c.behavior.ZonalAutoscalerOverrides) {
		kind := "managed"
		if g.regional() {
			kind = "regional managed"
		}
		return gceErrorResponse(http.StatusPreconditionFailed, "conditionNotMet", "Resizing of autoscaled "+kind+
			" instance groups is not allowed. If you want to manually adjust target size remove the autoscaler or set autoscaling policy mode to OFF.")
	}
	return g.operate(r, "resize", func(*gceOperation) {
		if before := g.targetSize; autoscaling {
			g.w.After(g.w.Delays().Retry, func() {
				g.targetSize = before
				g.converge("the attached autoscaler undoing a resize")
			})
		}
		cause := fmt.Sprintf("a resize from %d to %d", g.targetSize, size)
		g.targetSize = size
		g.converge(cause)
	})
}

// gceInstanceRef names an instance in a request.
type gceInstanceRef struct{ zone, name string }

func (g *MIG) deleteInstances(r *cloudtest.Request) cloudtest.Response {
	if reply, done := g.checkRequestID(r, "deleteInstances"); done {
		return reply
	}
	var req struct {
		Instances []string `json:"instances"`
		Skip      bool     `json:"skipInstancesOnValidationError"`
	}
	if err := json.Unmarshal(r.Body, &req); err != nil {
		return gceErrorResponse(http.StatusBadRequest, "parseError", "Invalid JSON payload received. "+err.Error())
	}
	if n := len(req.Instances); n == 0 || n > gceMaxDeletes {
		return gceInvalid("resource.instances", strconv.Itoa(n), "Must name between 1 and 1000 instances.")
	}
	if reply, refused := g.refuseSize(g.targetSize-len(req.Instances), false); refused {
		return reply
	}
	field := func(i int) string { return fmt.Sprintf("resource.instances[%d]", i) }
	refs := make([]gceInstanceRef, len(req.Instances))
	for i, url := range req.Instances {
		m := gceInstanceURL.FindStringSubmatch(url)
		if m == nil {
			return gceInvalid(field(i), url, "The URL is malformed.")
		}
		if m[1] != "" && m[1] != g.config.Project || !slices.Contains(g.zones, m[2]) {
			return gceInvalid(field(i), url, "The instance must be in the project and a zone of the group.")
		}
		refs[i] = gceInstanceRef{m[2], m[3]}
		if why := g.whyUndeletable(refs[i]); why != "" && !req.Skip && !g.c.behavior.InvalidDeleteFailsOperation {
			return gceInvalid(field(i), url, why)
		}
	}

	return g.operate(r, "deleteInstances", func(op *gceOperation) {
		var victims []*gceSlot
		for i, ref := range refs {
			switch why := g.whyUndeletable(ref); {
			case why == "":
				victims = append(victims, g.byName[ref.name])
			case !req.Skip:
				op.fail(InstanceError{"INVALID_FIELD_VALUE", gceInvalidMessage(field(i), req.Instances[i], why)})
				return
			default:
				op.Warnings = append(op.Warnings, gceWarning{Code: "NOT_CRITICAL_ERROR", Message: why, Data: []gceKeyValue{
					{"instance", g.instancePath(ref.zone, ref.name)}, {"validation_error", why},
				}})
			}
		}
		g.deleteSlots(victims, "deleteInstances")
		if g.c.behavior.SkippedDeletesLowerSize {
			g.targetSize = max(g.targetSize-len(op.Warnings), 0)
		}
		g.converge("deleteInstances")
	})
}

func (g *MIG) whyUndeletable(ref gceInstanceRef) string {
	url := gceURL(g.instancePath(ref.zone, ref.name))
	switch s := g.byName[ref.name]; {
	case s == nil || s.queued || s.zone != ref.zone:
		return fmt.Sprintf("Cannot find instance %s.", url)
	case s.deleting():
		return fmt.Sprintf("Cannot delete instance %s that was already deleted.", url)
	}
	return ""
}

// checkRequestID answers a request whose ID is malformed or has been seen.
func (g *MIG) checkRequestID(r *cloudtest.Request, verb string) (reply cloudtest.Response, done bool) {
	id := r.Query.Get("requestId")
	if id == "" {
		return cloudtest.Response{}, false
	}
	if !gceRequestID.MatchString(id) || strings.Trim(id, "0-") == "" {
		return gceInvalid("requestId", id, "Must be a valid, non-zero UUID."), true
	}
	op := g.c.byRequestID[id]
	if op == nil {
		return cloudtest.Response{}, false
	}
	if g.c.behavior.RepeatGetsNewOperation {
		op = g.newOperation(verb, id)
		op.Status = "DONE"
	}
	return cloudtest.JSONResponse(http.StatusOK, op), true
}

// operate accepts a change, and makes it when its operation ends.
func (g *MIG) operate(r *cloudtest.Request, verb string, apply func(*gceOperation)) cloudtest.Response {
	// Lagging reads must go on showing the group as it was before this write.
	g.laggedView()
	id := r.Query.Get("requestId")
	op := g.newOperation(verb, id)
	if id != "" {
		g.c.byRequestID[id] = op
	}
	if len(g.operationErrors) > 0 {
		e := g.operationErrors[0]
		g.operationErrors = g.operationErrors[1:]
		apply = func(op *gceOperation) { op.fail(e) }
	}
	g.operationsRunning++
	finish := func() {
		g.operationsRunning--
		op.Status = "DONE"
		if g.c.groups[g.path] == g {
			apply(op)
		}
	}
	if delay := g.c.behavior.OperationDelay; delay > 0 {
		// No jitter, so that operations take effect in the order they came.
		g.w.At(g.w.Now().Add(delay), finish)
	} else {
		finish()
	}
	return cloudtest.JSONResponse(http.StatusOK, op)
}

func (g *MIG) newOperation(verb, requestID string) *gceOperation {
	name := "operation-" + g.w.UUID()
	path := g.scope + "/operations/" + name
	op := &gceOperation{
		Kind: "compute#operation", Name: name, SelfLink: gceURL(path), TargetLink: gceURL(g.path),
		OperationType: "compute.instanceGroupManagers." + verb, Status: "RUNNING",
		ClientOperationID: requestID, InsertTime: gceTime(g.w.Now()),
	}
	op.Zone, op.Region = g.scopeURLs()
	g.c.operations[path] = op
	g.w.At(g.w.Now().Add(gceOperationRetention), func() {
		delete(g.c.operations, path)
		delete(g.c.byRequestID, requestID)
	})
	return op
}

func (op *gceOperation) fail(e InstanceError) {
	status := http.StatusBadRequest
	switch e.Code {
	case "INTERNAL_ERROR":
		status = http.StatusServiceUnavailable
	case "QUOTA_EXCEEDED", "PERMISSIONS_ERROR", "RESOURCE_OPERATION_RATE_EXCEEDED":
		status = http.StatusForbidden
	case "CONDITION_NOT_MET":
		status = http.StatusPreconditionFailed
	}
	op.Error = &gceErrors{[]gceError{{Code: e.Code, Message: e.Message}}}
	op.HTTPErrorStatusCode, op.HTTPErrorMessage = status, strings.ToUpper(http.StatusText(status))
}

func (c *Compute) readOperation(r *cloudtest.Request, path string, wait bool) cloudtest.Response {
	if c.behavior.StockRole {
		if strings.Contains(path, "/regions/") {
			return gceForbidden("compute.regionOperations.get", path)
		}
		return gceForbidden("compute.zoneOperations.get", path)
	}
	op := c.operations[path]
	if op == nil {
		return gceNotFound(path)
	}
	until := r.Arrived.Add(gceWaitLimit)
	if wait && op.Status != "DONE" && c.w.Now().Before(until) {
		return cloudtest.Response{BlockUntil: until}
	}
	return cloudtest.JSONResponse(http.StatusOK, op)
}
