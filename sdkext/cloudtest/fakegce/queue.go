package fakegce

import (
	"net/http"
	"slices"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// QueueResizeRequest adds a resize request, as someone else would. Its slots
// count in targetSize at once, and block every resize until it ends.
func (g *MIG) QueueResizeRequest(vms int) {
	g.w.Lock()
	defer g.w.Unlock()
	g.targetSize += vms
	for range vms {
		g.addSlot(g.zones[0], "RUNNING").queued = true
	}
}

// EndResizeRequest creates the queued VMs, or else cancels them.
func (g *MIG) EndResizeRequest(granted bool) {
	g.w.Lock()
	defer g.w.Unlock()
	for _, s := range g.listed() {
		switch {
		case !s.queued:
		case granted:
			s.queued = false
			g.attempt(s)
		default:
			g.targetSize--
			g.finishRemoval(s)
		}
	}
}

func (g *MIG) hasResizeRequest() bool {
	return slices.ContainsFunc(g.listed(), func(s *gceSlot) bool { return s.queued })
}

// gceBulk is the state of a group that creates all of its VMs or none.
type gceBulk struct {
	waiting []*gceSlot
	failure *gceFailure
	checked string
}

// attemptInBulk takes what all the waiting slots need, or tries again later.
func (g *MIG) attemptInBulk() {
	b := &g.bulk
	if b.waiting = slices.DeleteFunc(b.waiting, (*gceSlot).deleting); len(b.waiting) == 0 {
		return
	}
	first := b.waiting[0]
	offering := first.template.offering(first.zone)
	if left, limited := g.c.stock[offering]; limited && left < len(b.waiting) {
		b.failure, b.checked = gceStockFailure(g.config.Project, offering), g.w.Now().UTC().Format("2006-01-02T15:04:05.000Z")
		g.w.After(g.w.Delays().Retry, g.attemptInBulk)
		return
	}
	for _, s := range b.waiting {
		g.attempt(s)
	}
	*b = gceBulk{}
}

func (b gceBulk) wire() map[string]any {
	out := map[string]any{"inProgress": len(b.waiting) > 0}
	if len(b.waiting) > 0 && b.failure != nil {
		out["lastProgressCheck"] = map[string]any{
			"timestamp": b.checked, "error": gceErrors{[]gceError{{Code: b.failure.Code, Message: b.failure.Message}}},
		}
	}
	return out
}

// refuseSize answers a change of size that a queue or bulk mode forbids. Google
// documents the rules but not these errors, so their wording is made up.
func (g *MIG) refuseSize(size int, resizing bool) (reply cloudtest.Response, refused bool) {
	var why string
	switch {
	case resizing && g.hasResizeRequest():
		why = "The group cannot be resized while it has an accepted resize request."
	case g.config.Bulk && size > g.targetSize && g.targetSize > 0:
		why = "A group in bulk mode can be grown only from a target size of 0."
	case len(g.bulk.waiting) > 0 && size > 0:
		why = "A group with a bulk operation in progress can be resized only to 0."
	default:
		return cloudtest.Response{}, false
	}
	return gceErrorResponse(http.StatusBadRequest, "badRequest", why), true
}
