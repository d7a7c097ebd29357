// Averaging over ns-3's SimpleNetDevice, which has no PHY or MAC. Each sensor sends on a channel
// that reaches its neighbours alone, which is the fastest way to run a large network.
//
// Reads "sensors rounds loss", then for each sensor "value degree" and "neighbor weight" for each
// link. Prints the CPU seconds of the round loop, and each sensor's value.

#include <ns3/core-module.h>
#include <ns3/network-module.h>

#include <ctime>
#include <iostream>
#include <unordered_map>
#include <vector>

using namespace ns3;

struct Sensor
{
    Ptr<SimpleNetDevice> device;
    std::unordered_map<unsigned, double> weight;
    double value;
    double change = 0;
};

struct Message
{
    unsigned sender;
    double value;
};

static std::vector<Sensor> sensors;

static bool
ReceivePacket(Sensor* sensor, Ptr<NetDevice>, Ptr<const Packet> packet, uint16_t, const Address&)
{
    Message message;
    packet->CopyData(reinterpret_cast<uint8_t*>(&message), sizeof message);
    sensor->change += sensor->weight[message.sender] * (message.value - sensor->value);
    return true;
}

static void
RunRounds(unsigned remainingRounds)
{
    for (unsigned index = 0; index < sensors.size(); ++index)
    {
        Sensor& sensor = sensors[index];
        sensor.value += sensor.change;
        sensor.change = 0;
        if (remainingRounds)
        {
            Message message{index, sensor.value};
            auto packet = Create<Packet>(reinterpret_cast<uint8_t*>(&message), sizeof message);
            sensor.device->Send(packet, Mac48Address::GetBroadcast(), 0);
        }
    }
    if (remainingRounds)
    {
        Simulator::Schedule(Seconds(1), &RunRounds, remainingRounds - 1);
    }
}

int
main()
{
    unsigned size, rounds;
    double loss;
    std::cin >> size >> rounds >> loss;
    auto errors = CreateObject<RateErrorModel>();
    errors->SetUnit(RateErrorModel::ERROR_UNIT_PACKET);
    errors->SetRate(loss);
    sensors.resize(size);
    for (Sensor& sensor : sensors)
    {
        sensor.device = CreateObject<SimpleNetDevice>();
        sensor.device->SetAddress(Mac48Address::Allocate());
        CreateObject<Node>()->AddDevice(sensor.device);
        sensor.device->SetReceiveCallback(MakeBoundCallback(&ReceivePacket, &sensor));
        if (loss > 0)
        {
            sensor.device->SetReceiveErrorModel(errors);
        }
    }
    for (Sensor& sensor : sensors)
    {
        auto channel = CreateObject<SimpleChannel>();
        sensor.device->SetChannel(channel);
        unsigned degree, neighbor;
        for (std::cin >> sensor.value >> degree; degree; --degree)
        {
            std::cin >> neighbor;
            std::cin >> sensor.weight[neighbor];
            channel->Add(sensors[neighbor].device);
        }
    }
    Simulator::Schedule(Seconds(1), &RunRounds, rounds);
    std::clock_t start = std::clock();
    Simulator::Run();
    std::cout.precision(17);
    std::cout << double(std::clock() - start) / CLOCKS_PER_SEC << "\n";
    for (const Sensor& sensor : sensors)
    {
        std::cout << sensor.value << "\n";
    }
    Simulator::Destroy();
}
