// Serves the handler to the gateway or the watchdog in front of it.
// It is compiled inside the handler's module, so that module's go.sum, vendor and replace all hold.
package main

import (
	"context"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"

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
	server := &http.Server{}
	go drainOnTermination(server)
	if err := server.Serve(listener); err != http.ErrServerClosed {
		log.Fatal(err)
	}
	select {}
}

// drainOnTermination lets the open calls finish before SIGTERM takes effect, since a service manager signals every
// process at once. It then sends the signal again, which ends the process unless the handler listens for it too.
func drainOnTermination(server *http.Server) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	<-signals
	if err := server.Shutdown(context.Background()); err != nil {
		log.Print(err)
	}
	signal.Stop(signals)
	if err := syscall.Kill(os.Getpid(), syscall.SIGTERM); err != nil {
		log.Fatal(err)
	}
}
