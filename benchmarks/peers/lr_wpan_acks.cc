// Acknowledged unicast over ns-3's lr-wpan, as a peer for benchmarks/acks.py. In each trial, every
// sensor with an addressee sends it frames, one after the other. Each sensor's channel reaches its
// neighbors alone.
//
// Reads "sensors links trials period_s jitter_s payload_bytes messages", each sensor's addressee
// or -1, and "source target" for each link. Prints the messages delivered and acknowledged, the mean
// seconds until a trial's last sender has its result, the frames on air, and the CPU seconds.

#include <ns3/core-module.h>
#include <ns3/lr-wpan-module.h>
#include <ns3/network-module.h>
#include <ns3/single-model-spectrum-channel.h>

#include <ctime>
#include <iostream>
#include <numeric>
#include <vector>

using namespace ns3;

struct Sensor
{
    Ptr<LrWpanNetDevice> device;
    Ptr<SpectrumChannel> channel;
    int addressee;
    unsigned sentCount;
    bool isDelivered;
};

static std::vector<Sensor> sensors;
static std::vector<double> completionTimes;
static Time trialStart;
static long deliveredCount = 0, acknowledgedCount = 0, frameCount = 0;
static unsigned payloadBytes, messageCount;

static Mac16Address
MakeAddress(unsigned index)
{
    uint8_t bytes[2] = {uint8_t(index / 256), uint8_t(index % 256)};
    Mac16Address address;
    address.CopyFrom(bytes);
    return address;
}

static void
ReceivePacket(McpsDataIndicationParams params, Ptr<Packet>)
{
    uint8_t address[2];
    params.m_srcAddr.CopyTo(address);
    Sensor& sender = sensors[address[0] * 256 + address[1]];
    deliveredCount += !sender.isDelivered; // ns-3 passes duplicates up.
    sender.isDelivered = true;
}

static void
CountFrame(Ptr<const Packet>)
{
    ++frameCount;
}

static void
SendPacket(Sensor* sensor)
{
    McpsDataRequestParams params;
    params.m_srcAddrMode = params.m_dstAddrMode = SHORT_ADDR;
    params.m_dstPanId = 0;
    params.m_dstAddr = MakeAddress(sensor->addressee);
    params.m_txOptions = TX_OPTION_ACK;
    sensor->isDelivered = false;
    ++sensor->sentCount;
    sensor->device->GetMac()->McpsDataRequest(params, Create<Packet>(payloadBytes));
}

static void
ConfirmPacket(Sensor* sensor, McpsDataConfirmParams params)
{
    acknowledgedCount += params.m_status == IEEE_802_15_4_SUCCESS;
    completionTimes.back() = (Simulator::Now() - trialStart).GetSeconds();
    if (sensor->sentCount % messageCount)
    {
        Simulator::ScheduleNow(&SendPacket, sensor);
    }
}

static void
RunTrial(Ptr<UniformRandomVariable> jitterDelay)
{
    trialStart = Simulator::Now();
    completionTimes.push_back(0);
    for (Sensor& sensor : sensors)
    {
        if (sensor.addressee >= 0)
        {
            Simulator::Schedule(Seconds(jitterDelay->GetValue()), &SendPacket, &sensor);
        }
    }
}

static void
InstallDevice(Sensor& sensor, unsigned index)
{
    sensor.channel = CreateObject<SingleModelSpectrumChannel>();
    sensor.device = CreateObject<LrWpanNetDevice>();
    sensor.device->SetAddress(MakeAddress(index));
    CreateObject<Node>()->AddDevice(sensor.device);
    sensor.device->GetPhy()->SetChannel(sensor.channel);
    sensor.device->GetPhy()->TraceConnectWithoutContext("PhyTxEnd", MakeCallback(&CountFrame));
    sensor.device->GetMac()->SetMcpsDataIndicationCallback(MakeCallback(&ReceivePacket));
    sensor.device->GetMac()->SetMcpsDataConfirmCallback(MakeBoundCallback(&ConfirmPacket, &sensor));
}

int
main()
{
    unsigned sensorCount, linkCount, trialCount;
    double period, jitter;
    std::cin >> sensorCount >> linkCount >> trialCount >> period >> jitter >> payloadBytes >> messageCount;
    auto jitterDelay = CreateObject<UniformRandomVariable>();
    jitterDelay->SetAttribute("Max", DoubleValue(jitter));
    sensors.resize(sensorCount);
    for (unsigned index = 0; index < sensorCount; ++index)
    {
        InstallDevice(sensors[index], index);
        std::cin >> sensors[index].addressee;
    }
    for (unsigned link = 0, source, target; link < linkCount; ++link)
    {
        std::cin >> source >> target;
        sensors[source].channel->AddRx(sensors[target].device->GetPhy());
    }
    for (unsigned trial = 1; trial <= trialCount; ++trial)
    {
        Simulator::Schedule(Seconds(trial * period), &RunTrial, jitterDelay);
    }
    std::clock_t start = std::clock();
    Simulator::Run();
    double cpuSeconds = double(std::clock() - start) / CLOCKS_PER_SEC;
    double completion = std::accumulate(completionTimes.begin(), completionTimes.end(), 0.0) / trialCount;
    std::cout << deliveredCount << " " << acknowledgedCount << " " << completion << " " << frameCount << " "
              << cpuSeconds << "\n";
    Simulator::Destroy();
}
