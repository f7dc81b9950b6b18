package fakegce

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

const gceMaxPageSize = 500

// gceView is a group as clients read it.
type gceView struct {
	taken time.Time
	group gceGroup
	slots []*gceSlot
}

// Serves claims the paths under /compute/v1/ and /compute/beta/, and those that give tokens.
func (c *Compute) Serves(r *cloudtest.Request) bool {
	return strings.HasPrefix(r.Path, "/compute/v1/") || strings.HasPrefix(r.Path, gceBeta) || gceIsTokenPath(r.Path)
}

// Route implements [cloudtest.Fake].
func (c *Compute) Route(r *cloudtest.Request) (cloudtest.Call, cloudtest.Handler) {
	if gceIsTokenPath(r.Path) {
		return c.routeToken(r)
	}
	if strings.HasPrefix(r.Path, gceBeta) {
		return c.routeBeta(r)
	}
	fullPath := strings.TrimPrefix(r.Path, "/compute/v1/")
	parts := strings.Split(fullPath, "/")
	// A path is projects/P, then global or zones/Z or regions/R, then the
	// collection, the name and perhaps a verb.
	at := 4
	if len(parts) > 2 && parts[2] == "global" {
		at = 3
	}
	var path, name, signature string
	if len(parts) >= at+2 {
		path, name = strings.Join(parts[:at+2], "/"), parts[at+1]
		signature = r.Method + " " + parts[at] + strings.TrimPrefix(fullPath, path)
	}
	call := func(op string, write bool) cloudtest.Call {
		return cloudtest.Call{Service: Service, Op: op, Resource: name, Write: write}
	}
	switch signature {
	case "GET instanceGroupManagers":
		return call("get", false), c.onGroup(path, (*MIG).get)
	case "POST instanceGroupManagers/listManagedInstances":
		return call("listManagedInstances", false), c.onGroup(path, (*MIG).listManagedInstances)
	case "GET instanceGroupManagers/listErrors":
		return call("listErrors", false), c.onGroup(path, (*MIG).listErrors)
	case "POST instanceGroupManagers/resize":
		return call("resize", true), c.onGroup(path, mayUpdate((*MIG).resize))
	case "POST instanceGroupManagers/deleteInstances":
		return call("deleteInstances", true), c.onGroup(path, mayUpdate((*MIG).deleteInstances))
	case "POST instanceGroupManagers/recreateInstances":
		return call("recreateInstances", true), c.onGroup(path, mayUpdate((*MIG).recreateInstances))
	case "GET operations":
		return call("operations.get", false), func(r *cloudtest.Request) cloudtest.Response { return c.readOperation(r, path, false) }
	case "POST operations/wait":
		return call("operations.wait", false), func(r *cloudtest.Request) cloudtest.Response { return c.readOperation(r, path, true) }
	case "GET instanceTemplates":
		return call("instanceTemplates.get", false), func(*cloudtest.Request) cloudtest.Response { return c.getTemplate(path) }
	case "GET autoscalers":
		return call("autoscalers.get", false), func(*cloudtest.Request) cloudtest.Response { return c.getAutoscaler(path) }
	case "GET machineTypes":
		return call("machineTypes.get", false), func(*cloudtest.Request) cloudtest.Response { return c.getMachineType(path, parts[at-1], name) }
	}
	return call("unknown", r.Method != http.MethodGet), func(*cloudtest.Request) cloudtest.Response { return gceNotFound(fullPath) }
}

// Failure implements [cloudtest.Fake].
func (c *Compute) Failure(call cloudtest.Call, status int, reason, message string) cloudtest.Response {
	if call.Service == ServiceOAuth {
		return gceTokenFailure(call, status, reason, message)
	}
	reason = cmp.Or(reason, map[int]string{
		http.StatusBadRequest:         "invalid",
		http.StatusUnauthorized:       "authError",
		http.StatusForbidden:          "rateLimitExceeded",
		http.StatusNotFound:           "notFound",
		http.StatusPreconditionFailed: "conditionNotMet",
		http.StatusTooManyRequests:    "rateLimitExceeded",
	}[status], "backendError")
	kind, permission := "Read", "get"
	if call.Write {
		kind, permission = "Write", "update"
	}
	return gceErrorResponse(status, reason, cmp.Or(message, map[string]string{
		"rateLimitExceeded": fmt.Sprintf("Quota exceeded for quota metric '%[1]s requests' and limit '%[1]s requests per minute per region' "+
			"of service 'compute.googleapis.com' for consumer 'project_number:123456789'.", kind),
		"forbidden":        fmt.Sprintf("Required 'compute.instanceGroupManagers.%s' permission for '%s'", permission, call.Resource),
		"notFound":         fmt.Sprintf("The resource '%s' was not found", call.Resource),
		"resourceNotReady": fmt.Sprintf("The resource '%s' is not ready", call.Resource),
		"backendError":     "Internal error. Please try again or contact Google Support. (Code: '5F3A1C9E.A8B02D4.4E01F7C3')",
	}[reason], http.StatusText(status)))
}

func gceErrorResponse(status int, reason, message string) cloudtest.Response {
	body := map[string]any{"code": status, "message": message}
	domain := "global"
	if reason == "rateLimitExceeded" {
		domain = "usageLimits"
		detail := "RATE_LIMIT_EXCEEDED"
		if message == "Rate Limit Exceeded" {
			detail = "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED"
		}
		body["details"] = []map[string]string{{
			"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": detail, "domain": "compute.googleapis.com",
		}}
	}
	body["errors"] = []map[string]string{{"message": message, "domain": domain, "reason": reason}}
	return cloudtest.JSONResponse(status, map[string]any{"error": body})
}

func gceNotFound(path string) cloudtest.Response {
	return gceErrorResponse(http.StatusNotFound, "notFound", fmt.Sprintf("The resource '%s' was not found", path))
}

func gceForbidden(permission, path string) cloudtest.Response {
	return gceErrorResponse(http.StatusForbidden, "forbidden", fmt.Sprintf("Required '%s' permission for '%s'", permission, path))
}

func gceInvalidMessage(field, value, why string) string {
	return fmt.Sprintf("Invalid value for field '%s': '%s'. %s", field, value, why)
}

func gceInvalid(field, value, why string) cloudtest.Response {
	return gceErrorResponse(http.StatusBadRequest, "invalid", gceInvalidMessage(field, value, why))
}

func (c *Compute) onGroup(path string, h func(*MIG, *cloudtest.Request) cloudtest.Response) cloudtest.Handler {
	return func(r *cloudtest.Request) cloudtest.Response {
		g := c.groups[path]
		if g == nil {
			return gceNotFound(path)
		}
		return h(g, r)
	}
}

func (c *Compute) getTemplate(path string) cloudtest.Response {
	if c.behavior.StockRole {
		return gceForbidden("compute.instanceTemplates.get", path)
	}
	t := c.templates[path]
	if t == nil {
		return gceNotFound(path)
	}
	return cloudtest.JSONResponse(http.StatusOK, t.wire())
}

// getAutoscaler finds one that is named after its group.
func (c *Compute) getAutoscaler(path string) cloudtest.Response {
	g := c.groups[strings.Replace(path, "/autoscalers/", "/instanceGroupManagers/", 1)]
	switch {
	case c.behavior.StockRole:
		return gceForbidden("compute.autoscalers.get", path)
	case g == nil || !g.config.Autoscaled:
		return gceNotFound(path)
	}
	mode := "ON"
	if g.config.AutoscalerOff {
		mode = "OFF"
	}
	return cloudtest.JSONResponse(http.StatusOK, map[string]any{
		"kind": "compute#autoscaler", "name": g.config.Name, "target": gceURL(g.path), "selfLink": gceURL(path),
		"autoscalingPolicy": map[string]string{"mode": mode},
	})
}

// laggedView returns the copy that reads are served from until it is too old,
// or nil if reads do not lag.
func (g *MIG) laggedView() *gceView {
	lag := g.c.behavior.ReadLag
	if lag <= 0 {
		return nil
	}
	if g.staleView == nil || g.w.Now().Sub(g.staleView.taken) >= lag {
		g.staleView = &gceView{taken: g.w.Now(), group: g.wire()}
		for _, s := range g.listed() {
			g.staleView.slots = append(g.staleView.slots, new(*s))
		}
	}
	return g.staleView
}

func (g *MIG) get(*cloudtest.Request) cloudtest.Response {
	if view := g.laggedView(); view != nil {
		return cloudtest.JSONResponse(http.StatusOK, view.group)
	}
	return cloudtest.JSONResponse(http.StatusOK, g.wire())
}

// gcePage reads the paging parameters. A token is a position in the list.
func gcePage(r *cloudtest.Request, serverLimit int) (position uint64, size int, refusal *cloudtest.Response) {
	size = min(cmp.Or(serverLimit, gceMaxPageSize), gceMaxPageSize)
	if value := r.Query.Get("maxResults"); value != "" {
		n, err := strconv.Atoi(value)
		if err != nil || n < 0 || n > gceMaxPageSize {
			return 0, 0, new(gceInvalid("maxResults", value, "Must be between 0 and 500."))
		}
		size = min(size, cmp.Or(n, size))
	}
	token := r.Query.Get("pageToken")
	position, err := strconv.ParseUint(cmp.Or(token, "0"), 10, 64)
	if err != nil {
		return 0, 0, new(gceInvalid("pageToken", token, "Supplied restart token is not valid."))
	}
	return position, size, nil
}

func (g *MIG) listManagedInstances(r *cloudtest.Request) cloudtest.Response {
	slots := g.listed()
	if view := g.laggedView(); view != nil {
		slots = view.slots
	}
	var reply struct {
		ManagedInstances []gceManagedInstance `json:"managedInstances,omitempty"`
		NextPageToken    string               `json:"nextPageToken,omitempty"`
	}
	if g.config.PageSize > 0 {
		from, size, refusal := gcePage(r, g.config.PageSize)
		if refusal != nil {
			return *refusal
		}
		start, _ := slices.BinarySearchFunc(slots, from, func(s *gceSlot, order uint64) int { return cmp.Compare(s.order, order) })
		if slots = slots[start:]; len(slots) > size {
			slots, reply.NextPageToken = slots[:size], strconv.FormatUint(slots[size].order, 10)
		}
	}
	reply.ManagedInstances = make([]gceManagedInstance, len(slots))
	for i, s := range slots {
		reply.ManagedInstances[i] = g.wireSlot(s)
	}
	return cloudtest.JSONResponse(http.StatusOK, reply)
}

func (g *MIG) listErrors(r *cloudtest.Request) cloudtest.Response {
	for _, unsupported := range []string{"filter", "orderBy"} {
		if value := r.Query.Get(unsupported); value != "" {
			return gceInvalid(unsupported, value, "This parameter is not supported.")
		}
	}
	from, size, refusal := gcePage(r, g.c.behavior.ErrorPageSize)
	if refusal != nil {
		return *refusal
	}
	entries := slices.DeleteFunc(slices.Clone(g.errors), func(e gceLoggedError) bool { return g.w.Now().Sub(e.at) > gceErrorRetention })
	slices.Reverse(entries)
	if g.c.behavior.ShuffleErrors {
		slices.SortFunc(entries, func(a, b gceLoggedError) int { return cmp.Compare(a.shuffled, b.shuffled) })
	}
	var reply struct {
		Items         []gceListedError `json:"items,omitempty"`
		NextPageToken string           `json:"nextPageToken,omitempty"`
	}
	if entries = entries[min(from, uint64(len(entries))):]; len(entries) > size {
		entries, reply.NextPageToken = entries[:size], strconv.FormatUint(from+uint64(size), 10)
	}
	for _, e := range entries {
		reply.Items = append(reply.Items, g.wireError(e))
	}
	return cloudtest.JSONResponse(http.StatusOK, reply)
}
