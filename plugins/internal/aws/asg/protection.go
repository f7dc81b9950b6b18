package asg

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// The record of a withdrawal is kept in the group's tags, so that whichever
// agent comes next can tell our protection from an operator's.
const (
	// tagWithdrawal holds the format's version, the time, and whether "all"
	// protection on the group is ours or "none", with spaces between them.
	tagWithdrawal = "nomad-autoscaler-capacity:withdrawal"
	// tagExcept is numbered from 1. Each holds the ends of the IDs of instances
	// for which the opposite is true.
	tagExcept     = "nomad-autoscaler-capacity:except-"
	recordVersion = "v1"

	// Eight hexadecimal digits tell a group's instances apart, and 28 of them
	// fit in a tag's 256 characters.
	shortIDLength = 8
	idsPerTag     = 28
	maxGroupTags  = 50
)

// parked begins the warnings that say why nothing is withdrawn.
const parked = "refused requests stay in the group's desired capacity, because "

// deniedRetry is how long a denied action is left untried.
const deniedRetry = 30 * time.Minute

// record says whose each instance's protection is.
type record struct {
	// stamp is the value of tagWithdrawal.
	stamp string
	// all is set if we have made the group protect new instances. Their IDs
	// cannot be known ahead, so it is the operator's that are listed.
	all    bool
	except map[string]bool
}

// protection is the scale-in protection that we have set on a group.
type protection struct {
	// held is set from recording a withdrawal until all of it is undone.
	held bool
	// record outlasts the tags, which a stale read may lack or a tool may remove.
	record
	// changedAt is when we wrote or first read it. Timing by our own clock
	// needs no trust in another's.
	changedAt time.Time
	// recheckAt paces the reads that ask whether protection can be lifted.
	recheckAt time.Time
	// foreign is set while the tags hold a record in a later format.
	foreign bool

	withdraw, release denial
}

// denial remembers that the role lacks an action.
type denial struct {
	action string
	at     time.Time
}

func (d denial) blocked() bool { return d.action != "" && time.Since(d.at) < deniedRetry }

func shortID(id string) string { return id[max(0, len(id)-shortIDLength):] }

func (p *protection) isOurs(id string) bool { return p.held && p.all != p.except[shortID(id)] }

func readRecord(tags []types.TagDescription) record {
	r := record{except: map[string]bool{}}
	for _, tag := range tags {
		switch key, value := awssdk.ToString(tag.Key), awssdk.ToString(tag.Value); {
		case key == tagWithdrawal:
			r.stamp, r.all = value, strings.HasSuffix(value, " all")
		case strings.HasPrefix(key, tagExcept):
			for id := range strings.FieldsSeq(value) {
				r.except[id] = true
			}
		}
	}
	return r
}

// adopt takes on a record in the tags from before a crash.
func (p *protection) adopt(tags []types.TagDescription) {
	r := readRecord(tags)
	version, _, _ := strings.Cut(r.stamp, " ")
	p.foreign = r.stamp != "" && version != recordVersion
	// A stale read can show a record that has been undone already.
	if version == recordVersion && !p.held && r.stamp != p.stamp {
		p.hold(r)
	}
}

func (p *protection) hold(r record) { p.held, p.record, p.changedAt = true, r, time.Now() }

// toRecord says what will be ours once every live instance is protected.
func (p *protection) toRecord(g group) record {
	r := record{all: !g.protectsNew(), except: map[string]bool{}}
	if p.held {
		r.all = p.all
	}
	whose := "none"
	if r.all {
		whose = "all"
	}
	r.stamp = fmt.Sprint(recordVersion, " ", time.Now().UTC().Format("2006-01-02T15:04:05.000Z"), " ", whose)
	for _, listed := range g.Instances {
		id := awssdk.ToString(listed.InstanceId)
		if ours := p.isOurs(id) || !awssdk.ToBool(listed.ProtectedFromScaleIn); ours != r.all {
			r.except[shortID(id)] = true
		}
	}
	return r
}

func (r record) tags() map[string]string {
	tags := map[string]string{tagWithdrawal: r.stamp}
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(r.except)), idsPerTag) {
		tags[tagExcept+strconv.Itoa(len(tags))] = strings.Join(ids, " ")
	}
	return tags
}

func isRecordTag(key string) bool {
	return key == tagWithdrawal || strings.HasPrefix(key, tagExcept)
}

func (p *protection) fits(g group) bool {
	free := maxGroupTags - 1
	for _, tag := range g.Tags {
		if !isRecordTag(awssdk.ToString(tag.Key)) {
			free--
		}
	}
	return free >= 0 && len(p.toRecord(g).except) <= free*idsPerTag
}

// whyNotLower says why the group cannot be lowered safely now, or is empty.
func (p *protection) whyNotLower(g group) string {
	// AWS protects only instances in service, yet one that waits in a
	// lifecycle hook may have joined Nomad and taken work.
	if i := slices.IndexFunc(g.live, func(in instance) bool { return !in.inService() }); i >= 0 {
		return fmt.Sprintf("%s is %s and cannot be protected yet", g.live[i].id, g.live[i].state)
	}
	if p.withdraw.blocked() {
		return "the role lacks " + p.withdraw.action
	}
	// Such a reading would pass our own protection off as the operator's.
	if !p.held && !p.foreign && readRecord(g.Tags).stamp != "" {
		return "the reading predates the end of the last withdrawal"
	}
	return p.whyNotRecord(g)
}

func (p *protection) whyNotRecord(g group) string {
	switch {
	case p.foreign:
		return "the tag " + tagWithdrawal + " was written by a later version of this plugin"
	case !p.fits(g):
		return "the group has too few free tags to record which instances we protect"
	}
	return ""
}

func (p *protection) warning(g group) string {
	switch {
	case p.release.action != "":
		return "our scale-in protection stays on the group's instances, because the role lacks " + p.release.action
	case p.withdraw.action != "":
		return parked + "the role lacks " + p.withdraw.action
	case g.excess() < 0 && p.whyNotRecord(g) != "":
		return parked + p.whyNotRecord(g)
	}
	return ""
}
