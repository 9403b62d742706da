package images

import "testing"

func TestCanHaveMoved(t *testing.T) {
	for tag, expected := range map[string]bool{
		"web:main": true, "web:latest": true, "web:v1.2": true, "10.0.0.1:5000/web:pr-12": true, "0123456789/web:stable": true,
		"web:1.2.3": false, "web:v1.2.3-alpine": false, "web:3f2a9c1": false, "web:sha-3f2a9c1": false, "web:main-20300101": false,
	} {
		if actual := CanHaveMoved(tag, nil, State{Stored: map[string]string{"web": tag + "@sha256:0"}}); actual != expected {
			t.Errorf("%s: CanHaveMoved = %t, expected %t", tag, actual, expected)
		}
		if CanHaveMoved(tag, nil, State{}) {
			t.Errorf("%s: CanHaveMoved = true for a tag that is not deployed", tag)
		}
	}
}
