package mig

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/gce"
)

// api hides that zonal and regional groups have separate, identical methods.
type api struct {
	service *compute.Service
	// client is the service's own, for the one call that it lacks.
	client *http.Client
	gce.Group
}

func (a api) zonal() bool { return a.Zone != "" }

func (a api) get(ctx context.Context) (*compute.InstanceGroupManager, error) {
	if a.zonal() {
		return a.service.InstanceGroupManagers.Get(a.Project, a.Zone, a.Name).Context(ctx).Do()
	}
	return a.service.RegionInstanceGroupManagers.Get(a.Project, a.Region, a.Name).Context(ctx).Do()
}

func (a api) listInstances(ctx context.Context) (instances []*compute.ManagedInstance, err error) {
	if a.zonal() {
		err = a.service.InstanceGroupManagers.ListManagedInstances(a.Project, a.Zone, a.Name).Pages(ctx,
			func(page *compute.InstanceGroupManagersListManagedInstancesResponse) error {
				instances = append(instances, page.ManagedInstances...)
				return nil
			})
		return instances, err
	}
	err = a.service.RegionInstanceGroupManagers.ListManagedInstances(a.Project, a.Region, a.Name).Pages(ctx,
		func(page *compute.RegionInstanceGroupManagersListInstancesResponse) error {
			instances = append(instances, page.ManagedInstances...)
			return nil
		})
	return instances, err
}

// listErrors reads every page: they come in no promised order, and hold at most 500 entries in all.
func (a api) listErrors(ctx context.Context) (entries []*compute.InstanceManagedByIgmError, err error) {
	if a.zonal() {
		err = a.service.InstanceGroupManagers.ListErrors(a.Project, a.Zone, a.Name).Pages(ctx,
			func(page *compute.InstanceGroupManagersListErrorsResponse) error {
				entries = append(entries, page.Items...)
				return nil
			})
		return entries, err
	}
	err = a.service.RegionInstanceGroupManagers.ListErrors(a.Project, a.Region, a.Name).Pages(ctx,
		func(page *compute.RegionInstanceGroupManagersListErrorsResponse) error {
			entries = append(entries, page.Items...)
			return nil
		})
	return entries, err
}

func (a api) resize(ctx context.Context, size int, token string) (*compute.Operation, error) {
	if a.zonal() {
		return a.service.InstanceGroupManagers.Resize(a.Project, a.Zone, a.Name, int64(size)).RequestId(token).Context(ctx).Do()
	}
	return a.service.RegionInstanceGroupManagers.Resize(a.Project, a.Region, a.Name, int64(size)).RequestId(token).Context(ctx).Do()
}

// deleteInstances fails whole if one is already gone. It could be told to skip
// that one, but Google does not say that the size is then left alone; if it is
// lowered all the same, Google picks a working VM to make up for it.
func (a api) deleteInstances(ctx context.Context, ids []string, token string) (*compute.Operation, error) {
	if a.zonal() {
		body := &compute.InstanceGroupManagersDeleteInstancesRequest{Instances: ids}
		return a.service.InstanceGroupManagers.DeleteInstances(a.Project, a.Zone, a.Name, body).RequestId(token).Context(ctx).Do()
	}
	body := &compute.RegionInstanceGroupManagersDeleteInstancesRequest{Instances: ids}
	return a.service.RegionInstanceGroupManagers.DeleteInstances(a.Project, a.Region, a.Name, body).RequestId(token).Context(ctx).Do()
}

// recreateInstances uses the group's present template, as applyUpdatesToInstances
// does. Unlike that, it takes a request ID.
func (a api) recreateInstances(ctx context.Context, ids []string, token string) (*compute.Operation, error) {
	if a.zonal() {
		body := &compute.InstanceGroupManagersRecreateInstancesRequest{Instances: ids}
		return a.service.InstanceGroupManagers.RecreateInstances(a.Project, a.Zone, a.Name, body).RequestId(token).Context(ctx).Do()
	}
	body := &compute.RegionInstanceGroupManagersRecreateRequest{Instances: ids}
	return a.service.RegionInstanceGroupManagers.RecreateInstances(a.Project, a.Region, a.Name, body).RequestId(token).Context(ctx).Do()
}

func (a api) operation(ctx context.Context, name string) (*compute.Operation, error) {
	if a.zonal() {
		return a.service.ZoneOperations.Get(a.Project, a.Zone, name).Context(ctx).Do()
	}
	return a.service.RegionOperations.Get(a.Project, a.Region, name).Context(ctx).Do()
}

func (a api) instanceTemplate(ctx context.Context, url string) (*compute.InstanceTemplate, error) {
	project := cmp.Or(segmentAfter(url, "projects"), a.Project)
	if region := segmentAfter(url, "regions"); region != "" {
		return a.service.RegionInstanceTemplates.Get(project, region, path.Base(url)).Context(ctx).Do()
	}
	return a.service.InstanceTemplates.Get(project, path.Base(url)).Context(ctx).Do()
}

func (a api) getAutoscaler(ctx context.Context, name string) (*compute.Autoscaler, error) {
	if a.zonal() {
		return a.service.Autoscalers.Get(a.Project, a.Zone, name).Context(ctx).Do()
	}
	return a.service.RegionAutoscalers.Get(a.Project, a.Region, name).Context(ctx).Do()
}

func (a api) machineType(ctx context.Context, zone, name string) (*compute.MachineType, error) {
	return a.service.MachineTypes.Get(a.Project, zone, name).Context(ctx).Do()
}

// segmentAfter reads a name from a full or partial resource URL.
func segmentAfter(url, collection string) string {
	_, rest, _ := strings.Cut("/"+url, "/"+collection+"/")
	name, _, _ := strings.Cut(rest, "/")
	return name
}

func memberID(url string) string { return gce.MemberID(segmentAfter(url, "zones"), path.Base(url)) }
