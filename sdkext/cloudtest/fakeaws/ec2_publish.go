package fakeaws

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// PublishVersion adds a version to a launch template and makes it the default, so
// whatever names $Latest or $Default launches it from now on. It differs from the
// last in what its machines become in Nomad. The result is its number.
func (a *AWS) PublishVersion(region, name string, node cloudtest.NodeConfig) int {
	a.w.Lock()
	defer a.w.Unlock()
	return a.region(region).publish(name, node)
}

// PublishVersion is [AWS.PublishVersion] for the group's template. A group that
// names a number is given the new one.
func (g *ASG) PublishVersion(node cloudtest.NodeConfig) (number int) {
	g.operate(func() {
		number = g.region.publish(g.template.Name, node)
		g.config.TemplateVersion = repinned(g.config.TemplateVersion, number)
		g.region.followTemplates()
	})
	return number
}

// PublishVersion is [AWS.PublishVersion] for the fleet's first template. A fleet
// that names a number is given the new one.
func (f *Fleet) PublishVersion(node cloudtest.NodeConfig) int {
	f.region.w.Lock()
	defer f.region.w.Unlock()
	name := f.pools[0].template.Name
	number := f.region.publish(name, node)
	for _, p := range f.pools {
		if p.template.Name == name {
			p.sent.Template.Version = repinned(p.sent.Template.Version, number)
		}
	}
	f.region.followTemplates()
	return number
}

// SetDefaultVersion moves a template's $Default, as in a rollback.
func (a *AWS) SetDefaultVersion(region, name string, number int) {
	a.w.Lock()
	defer a.w.Unlock()
	r := a.region(region)
	t, err := r.findTemplate("", name)
	if err != nil || number < 1 || number > len(t.versions) {
		a.w.Failf("there is no version %d of launch template %s", number, name)
		return
	}
	t.defaultVersion = number
	r.followTemplates()
}

// PublishImage points an ImageParameter at a new image, and returns its ID.
func (a *AWS) PublishImage(parameter string) string {
	a.w.Lock()
	defer a.w.Unlock()
	a.images[parameter] = fmt.Sprintf("ami-%017x", a.nextSerial())
	return a.images[parameter]
}

func (a *AWS) imageOf(v *ec2TemplateVersion) string {
	if image := a.images[v.ImageParameter]; image != "" {
		return image
	}
	return ec2Image
}

func repinned(version string, number int) string {
	if strings.HasPrefix(version, "$") {
		return version
	}
	return strconv.Itoa(number)
}

func (r *awsRegion) publish(name string, node cloudtest.NodeConfig) int {
	t, err := r.findTemplate("", name)
	if err != nil {
		r.w.Failf("%s", err.message)
		return 0
	}
	config := t.versions[len(t.versions)-1].LaunchTemplate
	config.Node = node
	t.defaultVersion = r.addTemplate(config).number
	r.followTemplates()
	return t.defaultVersion
}

// followTemplates gives groups and fleets the versions that they now name.
func (r *awsRegion) followTemplates() {
	// Instances keep the launchSpec that they were launched with.
	following := func(s *launchSpec, version string) *launchSpec {
		next := *s
		if v, err := r.findTemplateVersion(wireTemplateRef{ID: s.template.ID, Version: version}); err == nil {
			next.template = v
		}
		return &next
	}
	for _, g := range r.groups {
		for _, z := range g.zones {
			z.specs = awsMap(z.specs, func(s *launchSpec) *launchSpec { return following(s, g.config.TemplateVersion) })
			g.template = z.specs[0].template
		}
	}
	for _, f := range r.lastingFleets {
		for _, p := range f.pools {
			p.launchSpec = following(p.launchSpec, p.sent.Template.Version)
		}
	}
}
