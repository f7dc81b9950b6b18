package fakegce

import (
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

const (
	gceBeta   = "/compute/beta/"
	gceUpdate = "compute.instanceGroupManagers.update"
)

func mayUpdate(write func(*MIG, *cloudtest.Request) cloudtest.Response) func(*MIG, *cloudtest.Request) cloudtest.Response {
	return func(g *MIG, r *cloudtest.Request) cloudtest.Response {
		if g.c.behavior.ReadOnlyRole {
			return gceForbidden(gceUpdate, g.path)
		}
		return write(g, r)
	}
}

// routeBeta serves a group's testIamPermissions, which v1 does not have.
func (c *Compute) routeBeta(r *cloudtest.Request) (cloudtest.Call, cloudtest.Handler) {
	group, ok := strings.CutSuffix(strings.TrimPrefix(r.Path, gceBeta), "/testIamPermissions")
	if !ok || r.Method != http.MethodPost {
		return cloudtest.Call{Service: Service, Op: "unknown", Write: r.Method != http.MethodGet},
			func(*cloudtest.Request) cloudtest.Response { return gceNotFound(group) }
	}
	return cloudtest.Call{Service: Service, Op: "testIamPermissions", Resource: path.Base(group)}, c.onGroup(group, (*MIG).testPermissions)
}

// testPermissions answers with an empty object if none is held.
func (g *MIG) testPermissions(r *cloudtest.Request) cloudtest.Response {
	var body struct {
		Permissions []string `json:"permissions,omitempty"`
	}
	if err := json.Unmarshal(r.Body, &body); err != nil {
		return gceErrorResponse(http.StatusBadRequest, "parseError", "Invalid JSON payload received.")
	}
	body.Permissions = slices.DeleteFunc(body.Permissions, func(p string) bool { return p == gceUpdate && g.c.behavior.ReadOnlyRole })
	return cloudtest.JSONResponse(http.StatusOK, body)
}
