package pid1

import (
	"encoding/json"
	"os"

	"github.com/sandfleet/sandfleet/worker/internal/selfexe"
)

const (
	// Role is for an agent that needs nothing but its Config. It begins before
	// the packages of the drivers and the clouds have been initialised.
	Role = "pid1"
	// ConfigVariable holds the Config as JSON.
	ConfigVariable = "SANDFLEET_AGENT"
)

func init() {
	selfexe.Register(Role, func() error {
		config, err := ReadConfig()
		if err != nil {
			return err
		}
		return Serve(config)
	})
}

// ReadConfig reads ConfigVariable.
func ReadConfig() (config Config, err error) {
	err = json.Unmarshal([]byte(os.Getenv(ConfigVariable)), &config)
	return config, err
}
