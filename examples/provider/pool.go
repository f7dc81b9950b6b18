package main

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// pool is the servers of one zone that carry a label. Acme keeps no size for
// them, so the target replaces those that are lost.
type pool struct {
	client      *client
	label, zone string
}

func (p *pool) id() string { return "acme:" + p.zone + "/" + p.label }

func (p *pool) offering() refusal.Offering {
	return refusal.Offering{Pool: p.id(), Zone: p.zone, Market: refusal.OnDemand}
}

func (p *pool) members(servers []server) []provider.Member {
	members := make([]provider.Member, len(servers))
	for i, s := range servers {
		members[i] = provider.Member{ID: s.ID, MachineID: s.ID, State: provider.Running, Weight: 1, Offering: p.offering(), Created: s.Created}
		if s.State == "deleting" {
			members[i].State = provider.Leaving
		}
	}
	return members
}

func (p *pool) Observe(ctx context.Context, _ provider.Query) (provider.Observation, error) {
	filter := url.Values{"label": {p.label}, "zone": {p.zone}}
	servers, err := p.client.call(ctx, http.MethodGet, "/servers?"+filter.Encode(), nil)
	// Another cluster may use the same label, and its servers must never be ended.
	return provider.Observation{Tagged: true, Members: p.members(servers), Offerings: []refusal.Offering{p.offering()}}, err
}

// Request passes the token on, so a request whose reply was lost can be repeated.
func (p *pool) Request(ctx context.Context, r provider.Request) ([]provider.Member, error) {
	servers, err := p.client.call(ctx, http.MethodPost, "/servers", order{Token: r.Token, Label: p.label, Zone: p.zone, Count: r.Units})
	return p.members(servers), err
}

// Withdraw is never called, since Observe does not set CanLower.
func (p *pool) Withdraw(context.Context, provider.Removal) error { return errors.ErrUnsupported }

func (p *pool) Terminate(ctx context.Context, removal provider.Removal) error {
	for _, m := range removal.Members {
		// The node may have been given work while the last call was under way.
		confirmed, err := removal.Confirm(ctx, []provider.Member{m})
		if err != nil {
			return err
		}
		if len(confirmed) == 0 {
			continue
		}
		_, err = p.client.call(ctx, http.MethodDelete, "/servers/"+url.PathEscape(m.ID), nil)
		if err != nil && refusal.From(err)[0].Code != "no_such_server" {
			return err
		}
	}
	return nil
}
