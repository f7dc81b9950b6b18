package mig

import (
	"path"
	"slices"

	"google.golang.org/api/compute/v1"
)

// outdated says how a running VM differs from the group's definition, if it does.
func outdated(group *compute.InstanceGroupManager, instance *compute.ManagedInstance) string {
	// The version is only the intended one, until the VM's action has ended.
	own := ownTemplate(instance)
	if own == "" || instance.CurrentAction != "NONE" || reached(group) {
		return ""
	}
	var present []string
	for _, version := range group.Versions {
		present = append(present, version.InstanceTemplate)
	}
	if len(present) == 0 {
		present = []string{group.InstanceTemplate}
	}
	if slices.ContainsFunc(present, func(url string) bool { return url == "" || templateName(url) == templateName(own) }) {
		return ""
	}
	return "old instance template"
}

func reached(group *compute.InstanceGroupManager) bool {
	return group.Status != nil && group.Status.VersionTarget != nil && group.Status.VersionTarget.IsReached
}

func ownTemplate(instance *compute.ManagedInstance) string {
	if instance.Version == nil {
		return ""
	}
	return instance.Version.InstanceTemplate
}

// templateName tells a regional template from a global one of the same name. It
// leaves out the host and the project, each of which has more than one spelling.
func templateName(url string) string { return path.Join(segmentAfter(url, "regions"), path.Base(url)) }
