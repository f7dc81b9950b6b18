package mig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

// permissionUpdate covers every write: resizing, deleting and recreating.
const permissionUpdate = "compute.instanceGroupManagers.update"

func (p *pool) CheckPermissions(ctx context.Context, _ provider.Observation) []provider.Finding {
	switch held, err := p.testPermissions(ctx, permissionUpdate); {
	case err != nil:
		return []provider.Finding{{Message: fmt.Sprintf("not checked: the permission %s: %v", permissionUpdate, p.refused(err))}}
	case !slices.Contains(held, permissionUpdate):
		return []provider.Finding{{Fatal: true, Message: "the role lacks " + permissionUpdate + ", so the group can neither grow nor scale in"}}
	}
	return nil
}

// testPermissions gives those that are held. Only the beta API has this call, and
// its SDK is too large to link for one request.
func (a api) testPermissions(ctx context.Context, permissions ...string) ([]string, error) {
	root, ok := strings.CutSuffix(a.service.BasePath, "/v1/")
	if !ok {
		return nil, errors.New("gce_endpoint does not end in /v1, so its beta API cannot be found")
	}
	place := "regions/" + a.Region
	if a.zonal() {
		place = "zones/" + a.Zone
	}
	body, err := json.Marshal(compute.TestPermissionsRequest{Permissions: permissions})
	if err != nil {
		return nil, err
	}
	url := fmt.Sprintf("%s/beta/projects/%s/%s/instanceGroupManagers/%s/testIamPermissions", root, a.Project, place, a.Name)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := a.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if err := googleapi.CheckResponse(response); err != nil {
		return nil, err
	}
	var reply compute.TestPermissionsResponse
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply.Permissions, err
}
