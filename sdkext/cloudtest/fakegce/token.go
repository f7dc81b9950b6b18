package fakegce

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// gceImpersonation ends the path of a request for a service account's token.
const gceImpersonation = ":generateAccessToken"

func gceIsTokenPath(path string) bool {
	return path == "/token" || strings.HasPrefix(path, "/iamcredentials/") && strings.HasSuffix(path, gceImpersonation)
}

func (c *Compute) routeToken(r *cloudtest.Request) (cloudtest.Call, cloudtest.Handler) {
	if r.Path == "/token" {
		return cloudtest.Call{Service: ServiceOAuth, Op: "token"}, func(*cloudtest.Request) cloudtest.Response {
			return cloudtest.JSONResponse(http.StatusOK, map[string]any{"access_token": "fake", "token_type": "Bearer", "expires_in": 3600})
		}
	}
	return cloudtest.Call{Service: ServiceOAuth, Op: "generateAccessToken"}, func(*cloudtest.Request) cloudtest.Response {
		expiry := c.w.Now().Add(time.Hour).UTC().Format(time.RFC3339)
		return cloudtest.JSONResponse(http.StatusOK, map[string]string{"accessToken": "fake", "expireTime": expiry})
	}
}

func gceTokenFailure(call cloudtest.Call, status int, reason, message string) cloudtest.Response {
	message = cmp.Or(message, http.StatusText(status))
	if call.Op == "token" {
		return cloudtest.JSONResponse(status, map[string]string{"error": cmp.Or(reason, "internal_failure"), "error_description": message})
	}
	return cloudtest.JSONResponse(status, map[string]any{"error": map[string]any{"code": status, "message": message, "status": cmp.Or(reason, "INTERNAL")}})
}
