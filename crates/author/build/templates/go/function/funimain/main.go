// Serves the handler to the gateway or the watchdog in front of it.
// It is compiled inside the handler's module, so that module's go.sum, vendor and replace all hold.
package main

import (
	"log"
	"net"
	"net/http"
	"os"

	function "handler/function"
)

func main() {
	network, address := "tcp", "127.0.0.1:8082"
	if path := os.Getenv("FUNI_SOCKET"); path != "" {
		network, address = "unix", path
		os.Unsetenv("FUNI_SOCKET")
	}
	listener, err := net.Listen(network, address)
	if err != nil {
		log.Fatal(err)
	}
	// The default mux, on which the handler's package may have registered more paths.
	http.HandleFunc("/", function.Handle)
	log.Fatal(http.Serve(listener, nil))
}
