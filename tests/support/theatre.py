"""A client of `WS /theatre`, which gathers a procedure as the page does."""

import json

from websockets.sync.client import connect


def connected(client, headers=None):
    address = f"ws://127.0.0.1:{client.base_url.port}/theatre"
    return connect(address, additional_headers=headers, proxy=None, max_size=None)


class Page:
    def __init__(self):
        self.observations, self.stones, self.stills = {}, [], {}
        self.time, self.since, self.model, self.text = 0, 0, None, []

    def show(self, socket, picture, count=1, *, step=0.5, keep=False):
        """Returns the last update."""
        for _ in range(count):
            self.time += step
            socket.send(json.dumps({"time": self.time, "keep": keep}))
            socket.send(picture)
            update = json.loads(socket.recv(60))
            self.since, self.model = update["since"], update["model"]["id"]
            self.observations |= {one["frame"]: one for one in update["observations"]}
            if still := update["still"]:
                self.stills[still["frame"]], self.text = (still, picture), update["text"]
            if update["stones"] is not None:
                self.stones = [one for one in self.stones if one["first"] < self.since] + update["stones"]
        return update

    def resume(self, socket):
        earlier = [one for frame, one in self.observations.items() if frame >= self.since]
        socket.send(json.dumps({"model": self.model, "earlier": earlier}))

    def files(self, **changes):
        """For `/theatre/report`."""
        stills = [self.stills[frame] for stone in self.stones for frame in stone["pictures"]]
        record = {
            "observations": list(self.observations.values()),
            "stones": [
                {"first": one["first"], "last": one["last"], "shown": one["answer"]["shown"]}
                for one in self.stones
            ],
            "stills": [{"frame": still["frame"], "text": still["text"]} for still, _ in stills],
            "text": self.text,
        }
        return [json.dumps(record | changes).encode(), *(picture for _, picture in stills)]
