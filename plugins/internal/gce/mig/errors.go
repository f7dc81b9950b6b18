package mig

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// refused classifies the error of a call. One that got no answer stays as it is.
func (p *pool) refused(err error) error {
	reply, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return err
	}

	items := reply.Errors
	if len(items) == 0 {
		items = []googleapi.ErrorItem{{Reason: strconv.Itoa(reply.Code), Message: cmp.Or(reply.Message, http.StatusText(reply.Code))}}
	}
	var list refusal.List
	for _, item := range items {
		r := gce.Refuse(item.Reason, cmp.Or(item.Message, reply.Message), p.offering(p.Zone))
		// After a 5xx the write may have happened, whatever the text says.
		if r.Class == refusal.Unknown || reply.Code >= http.StatusInternalServerError && r.Class.NeedsOperator() {
			r.Class = classOfStatus(reply.Code)
		}
		list = append(list, r)
	}
	return list
}

// unreadable classifies the error of a read of the group. A 404 may also be
// about the project, or come from something else at the endpoint.
func (p *pool) unreadable(err error) error {
	list, answered := errors.AsType[refusal.List](p.refused(err))
	if !answered {
		return err
	}
	for i, r := range list {
		aboutAnother := strings.Contains(r.Message, "projects/") && !strings.Contains(r.Message, "/instanceGroupManagers/"+p.Name)
		list[i].NoSuchPool = notFound(err) && r.Code == "notFound" && !aboutAnother
	}
	return list
}

func notFound(err error) bool {
	reply, ok := errors.AsType[*googleapi.Error](err)
	return ok && reply.Code == http.StatusNotFound
}

func classOfStatus(status int) refusal.Class {
	switch {
	case status == http.StatusTooManyRequests:
		return refusal.Throttle
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return refusal.Permission
	case status == http.StatusRequestTimeout, status >= http.StatusInternalServerError:
		return refusal.Transient
	default:
		return refusal.Config
	}
}

// operationErrors reads a failed operation, which comes with HTTP 200.
func (p *pool) operationErrors(op *compute.Operation) refusal.List {
	var list refusal.List
	if op.Error != nil {
		for _, e := range op.Error.Errors {
			list = append(list, gce.Refuse(e.Code, e.Message, p.offering(p.Zone)))
		}
	}
	return list
}

func attemptErrors(instance *compute.ManagedInstance, o refusal.Offering) refusal.List {
	if instance.LastAttempt == nil || instance.LastAttempt.Errors == nil {
		return nil
	}
	var list refusal.List
	for _, e := range instance.LastAttempt.Errors.Errors {
		r := gce.Refuse(e.Code, e.Message, o)
		for _, detail := range e.ErrorDetails {
			// It comes with a stock-out's code, but the zone will never have such a machine.
			if detail.ErrorInfo != nil && strings.Contains(detail.ErrorInfo.Reason, "configuration_availability") {
				r.Class, r.Scope = refusal.Config, refusal.Scope{Pool: o.Pool, Zone: o.Zone}
			}
		}
		list = append(list, r)
	}
	return list
}
