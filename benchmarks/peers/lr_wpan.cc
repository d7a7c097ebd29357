// Averaging over ns-3's lr-wpan, as a peer for benchmarks/radios.py. Each sensor sends on a
// channel that reaches its neighbours alone, which is the fastest way to run a large network.
//
// Reads "sensors links rounds jitter_s", then "source target weight" for each link.
// Prints the receptions and the CPU seconds of the round loop.

#include <ns3/core-module.h>
#include <ns3/lr-wpan-module.h>
#include <ns3/network-module.h>
#include <ns3/single-model-spectrum-channel.h>

#include <ctime>
#include <iostream>
#include <unordered_map>
#include <vector>

using namespace ns3;

struct Sensor
{
    Ptr<LrWpanNetDevice> device;
    Ptr<SpectrumChannel> channel;
    std::unordered_map<unsigned, double> weight;
    double value;
    double change = 0;
};

static std::vector<Sensor> sensors;
static long receptions = 0;

static void
ReceivePacket(Sensor* sensor, McpsDataIndicationParams params, Ptr<Packet> packet)
{
    uint8_t address[2];
    params.m_srcAddr.CopyTo(address);
    double value;
    packet->CopyData(reinterpret_cast<uint8_t*>(&value), sizeof value);
    sensor->change += sensor->weight[address[0] * 256 + address[1]] * (value - sensor->value);
    ++receptions;
}

static void
SendValue(Sensor* sensor, double value)
{
    McpsDataRequestParams params;
    params.m_srcAddrMode = params.m_dstAddrMode = SHORT_ADDR;
    params.m_dstPanId = 0;
    params.m_dstAddr = Mac16Address("ff:ff");
    params.m_txOptions = TX_OPTION_NONE;
    auto packet = Create<Packet>(reinterpret_cast<uint8_t*>(&value), sizeof value);
    sensor->device->GetMac()->McpsDataRequest(params, packet);
}

static void
RunRound(Ptr<UniformRandomVariable> jitterDelay)
{
    for (Sensor& sensor : sensors)
    {
        sensor.value += sensor.change;
        sensor.change = 0;
        Simulator::Schedule(Seconds(jitterDelay->GetValue()), &SendValue, &sensor, sensor.value);
    }
}

static void
InstallDevice(Sensor& sensor, unsigned index)
{
    uint8_t bytes[2] = {uint8_t(index / 256), uint8_t(index % 256)};
    Mac16Address address;
    address.CopyFrom(bytes);
    sensor.value = index;
    sensor.channel = CreateObject<SingleModelSpectrumChannel>();
    sensor.device = CreateObject<LrWpanNetDevice>();
    sensor.device->SetAddress(address);
    CreateObject<Node>()->AddDevice(sensor.device);
    sensor.device->GetPhy()->SetChannel(sensor.channel);
    sensor.device->GetMac()->SetMcpsDataIndicationCallback(MakeBoundCallback(&ReceivePacket, &sensor));
}

int
main()
{
    unsigned size, links, rounds;
    double jitter;
    std::cin >> size >> links >> rounds >> jitter;
    auto jitterDelay = CreateObject<UniformRandomVariable>();
    jitterDelay->SetAttribute("Max", DoubleValue(jitter));
    sensors.resize(size);
    for (unsigned index = 0; index < size; ++index)
    {
        InstallDevice(sensors[index], index);
    }
    for (unsigned link = 0, source, target; link < links; ++link)
    {
        std::cin >> source >> target;
        std::cin >> sensors[target].weight[source];
        sensors[source].channel->AddRx(sensors[target].device->GetPhy());
    }
    for (unsigned round = 1; round <= rounds; ++round)
    {
        Simulator::Schedule(Seconds(round * (jitter + 0.05)), &RunRound, jitterDelay);
    }
    std::clock_t start = std::clock();
    Simulator::Run();
    std::cout << receptions << " " << double(std::clock() - start) / CLOCKS_PER_SEC << "\n";
    Simulator::Destroy();
}
