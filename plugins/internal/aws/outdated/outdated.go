// Package outdated tells how an instance differs from what its pool would launch
// now. Whatever is unknown counts as no difference, since an instance that was
// wrongly outdated would be replaced by another like it, for ever.
package outdated

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// The values of provider.Member.Outdated.
const (
	OtherTemplate      = "launch template"
	OtherVersion       = "launch template version"
	OtherConfiguration = "launch configuration"
	OtherImage         = "image"
	OtherType          = "instance type"
	OtherZone          = "zone"
	OtherSubnet        = "subnet"
	OtherMarket        = "market"
)

// Template is a launch template as a pool names it: by ID, name or both, and with
// a number, $Latest or $Default.
type Template struct {
	ID, Name, Version string
	// OwnImage is set if the pool overrides the template's image.
	OwnImage bool
}

// Instance is what an instance was launched from. Any field but ID may be empty.
type Instance struct {
	ID                  string
	TemplateID, Version string
	Image               string
	Offering            refusal.Offering
}

// offeringDifference says which part of an offering the pool no longer has.
func offeringDifference(have refusal.Offering, offerings []refusal.Offering) string {
	// nearest counts the parts, in this order, that some offering shares.
	parts, nearest := []string{OtherType, OtherZone, OtherSubnet, OtherMarket}, 0
	for _, o := range offerings {
		i := slices.Index([]bool{
			differ(have.MachineType, o.MachineType), differ(have.Zone, o.Zone), differ(have.Subnet, o.Subnet), differ(have.Market, o.Market),
		}, true)
		if i < 0 {
			return ""
		}
		nearest = max(nearest, i)
	}
	return parts[nearest]
}

func differ[T ~string](a, b T) bool { return a != "" && b != "" && a != b }

// version is what a Template stands for. The zero value of a field is unknown.
type version struct {
	TemplateID string
	Number     int64
	// Image is set only if it can change within the version.
	Image string
}

// asWritten gives what needs no call.
func (t Template) asWritten() version { return version{TemplateID: t.ID, Number: number(t.Version)} }

func number(version string) int64 {
	n, _ := strconv.ParseInt(version, 10, 64)
	return n
}

// templateDifference is empty if the instance may be of any of the templates.
func templateDifference(in Instance, templates []Template, meaning func(Template) version) string {
	var difference string
	for _, t := range templates {
		switch v, launched := meaning(t), number(in.Version); {
		case differ(in.TemplateID, v.TemplateID):
			difference = cmp.Or(difference, OtherTemplate)
		case launched > 0 && v.Number > 0 && launched != v.Number:
			difference = OtherVersion
		case in.TemplateID != "" && differ(in.Image, v.Image):
			difference = OtherImage
		default:
			return ""
		}
	}
	return difference
}
