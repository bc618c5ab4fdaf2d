package dispatcher

import "testing"

func TestPortDomain(t *testing.T) {
	for setting, want := range map[string]string{
		"": "http://1-s.localhost:8642/", " *.Boxes.example ": "http://1-s.boxes.example:8642/", "boxes.example:80": "http://1-s.boxes.example/",
		"https://*.boxes.example/": "https://1-s.boxes.example/", "https://boxes.example:8443": "https://1-s.boxes.example:8443/",
		"10.0.0.1": "", "ftp://boxes.example": "", "https://boxes.example/path": "", "a b": "", "https://me@boxes.example": "",
	} {
		domain, err := parsePortDomain(setting, "http://127.0.0.1:8642")
		if (err != nil) != (want == "") || err == nil && domain.URL("s", 1).String() != want {
			t.Errorf("%q gave %v and %v, want %q", setting, domain, err, want)
		}
	}
}
