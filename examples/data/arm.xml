<mujoco model="arm">
  <option timestep="0.005" gravity="0 0 0"/>
  <default>
    <joint damping="1" armature="0.05"/>
    <geom type="capsule" size="0.02" contype="0" conaffinity="0" rgba="0.8 0.5 0.2 1"/>
    <motor ctrlrange="-3 3"/>
  </default>
  <worldbody>
    <light pos="0 0 2"/>
    <geom type="plane" size="0.7 0.7 0.1" rgba="0.9 0.9 0.9 1"/>
    <body name="upper" pos="0 0 0.1">
      <joint name="shoulder" axis="0 0 1" range="-120 120"/>
      <geom fromto="0 0 0 0.3 0 0"/>
      <body name="lower" pos="0.3 0 0">
        <joint name="elbow" axis="0 0 1" range="0 150"/>
        <geom fromto="0 0 0 0.25 0 0"/>
        <site name="hand" pos="0.25 0 0" size="0.03" rgba="0.8 0.1 0.1 1"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="shoulder_torque" joint="shoulder"/>
    <motor name="elbow_torque" joint="elbow"/>
  </actuator>
</mujoco>
