-- A script for wrk, on one thread. Each call has an id and a text of its own, which must come back together,
-- once. Arguments: the first id, a body with %d for each, and the least size of a reply.

local threads, open, template, last, least = {}, {}, nil, nil, nil
good, bad, example = 0, 0, ""

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  last, template, least = tonumber(args[1]), args[2], tonumber(args[3])
end

function request()
  last = last + 1
  open[last] = true
  return wrk.format("POST", nil, nil, string.format(template, last, last))
end

function response(status, headers, body)
  local whole = #body >= least
  if #body > 2000 then -- Searching all of a long reply would take the server's share of the cores.
    body = body:sub(1, 1000) .. body:sub(-1000)
  end
  local id = tonumber(body:match('"id":%s*(%d+)') or "")
  local text = tonumber(body:match('"text":%s*"hello (%d+)"') or "")
  if status == 200 and whole and id and id == text and open[id] and not body:match('"isError":%s*true') then
    open[id], good = nil, good + 1
  else
    bad, example = bad + 1, status .. " " .. body:sub(1, 300):gsub("%s", " ")
  end
end

function done(summary, latency)
  local thread, errors = threads[1], summary.errors
  local failed = thread:get("bad") + errors.connect + errors.read + errors.write + errors.timeout
  local p50, p99 = latency:percentile(50), latency:percentile(99)
  print("counted", thread:get("good"), failed, summary.duration, p50, p99, thread:get("example"))
end
