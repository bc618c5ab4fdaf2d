package httpapi

import "testing"

func TestOnlyTheFleetsOwnPagesMayCallIt(t *testing.T) {
	for site, want := range map[string]int{"same-origin": 200, "none": 200, "same-site": 403, "cross-site": 403} {
		for _, key := range []string{"", "secret"} {
			w := record(key, "POST", "/v1/executions", `{"code": ""}`, "Authorization", "Bearer secret", "Sec-Fetch-Site", site)
			if w.Code != want || w.Header().Get("Access-Control-Allow-Origin") != "" {
				t.Errorf("%s with the key %q gave %d %v", site, key, w.Code, w.Header())
			}
		}
	}
}
