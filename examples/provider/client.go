package main

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// client stands for the cloud's SDK. Acme's API has three calls:
//
//	GET    /servers?label=&zone=   lists servers
//	POST   /servers                creates as many of count as it can, once for each token
//	DELETE /servers/ID             ends one server
type client struct {
	endpoint, token string
	http            *http.Client
}

type server struct {
	ID string `json:"id"`
	// State is "running" or "deleting".
	State   string    `json:"state"`
	Created time.Time `json:"created"`
}

type order struct {
	Token string `json:"token"`
	Label string `json:"label"`
	Zone  string `json:"zone"`
	Count int    `json:"count"`
}

// reply has both servers and an error if an order was filled in part.
type reply struct {
	Servers []server `json:"servers"`
	Code    string   `json:"code"`
	Message string   `json:"message"`
}

// call makes one attempt, since the target decides when to try again. Its error
// is a refusal.List if Acme answered.
func (c *client) call(ctx context.Context, method, path string, body any) ([]server, error) {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.endpoint+path, &content)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	var r reply
	err = json.NewDecoder(response.Body).Decode(&r)
	if r.Code == "" && response.StatusCode != http.StatusOK {
		r.Code, r.Message = strconv.Itoa(response.StatusCode), response.Status
	}
	if r.Code != "" {
		return r.Servers, refusal.List{classify(r.Code, r.Message)}
	}
	return r.Servers, err
}
